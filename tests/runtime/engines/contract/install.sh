#!/bin/sh
# usage: install.sh PYTHON
# Installs vLLM and SGLang under .cache/engines (2 GB each), unless they are there and their recipes are unchanged.
# Needs Linux, and a pip whose torch==2.13.0 is the CPU build.
set -eu
python=$1
here=$(cd "$(dirname "$0")" && pwd)
root=$(cd "$here/../../../.." && pwd)

recipe_text() {
  (cd "$recipe" && find . -type f ! -name start.sh ! -name '*.pyc' | LC_ALL=C sort | xargs cat)
}

install_engine() {
  rm -rf "$venv" && "$python" -m venv "$venv" && sh "$recipe/install.sh" "$venv"
}

for engine in vllm sglang; do
  venv=$root/.cache/engines/$engine recipe=$here/$engine-cpu
  stamp=$({ echo "$venv"; recipe_text; } | cksum)
  if [ "$(cat "$venv/stamp" 2>/dev/null)" != "$stamp" ]; then
    echo "Installing $engine"
    install_engine || install_engine  # One dropped download should not fail the run.
    echo "$stamp" > "$venv/stamp"
  fi
done
