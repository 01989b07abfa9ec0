#!/bin/sh
# usage: install.sh VENV    Fills a new VENV with the released SGLang, a CPU torch and a stand-in for its kernels.
set -eu
here=$(dirname "$0") site=$("$1/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
"$1/bin/pip" install -q uv
"$1/bin/pip" install -q --no-deps --no-compile torch==2.13.0
"$1/bin/uv" pip install -q -p "$1" --no-deps sglang==1.0.1 torchvision==0.28.0 triton==3.6.0 -r "$here/requirements.txt"
cp "$here/sgl_kernel.py" "$site/"
# torchvision is only imported, never used, and its native operators don't load beside a CPU torch.
# The file is removed first because it is a hard link into uv's cache.
rm "$site/torchvision/_meta_registrations.py"
: > "$site/torchvision/_meta_registrations.py"
