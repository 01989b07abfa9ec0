#!/bin/sh
# usage: install.sh VENV    Fills a new VENV with the released vLLM, a CPU torch and the operators in plugin/.
set -eu
here=$(dirname "$0") plugin=$(mktemp -d)
trap 'rm -rf "$plugin"' EXIT
"$1/bin/pip" install -q uv
"$1/bin/pip" install -q --no-deps --no-compile torch==2.13.0
# A copy, because building a package litters its folder.
cp -r "$here/plugin/." "$plugin"
"$1/bin/uv" pip install -q -p "$1" --no-deps vllm==0.36.0 -r "$here/requirements.txt" "$plugin"
