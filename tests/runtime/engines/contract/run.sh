#!/bin/sh
# usage: run.sh PYTHON [pytest arguments]
# Installs vLLM and SGLang under .cache/engines (2 GB each), then runs the contract suite on every engine.
# Needs Linux, and a pip whose torch==2.13.0 is the CPU build.
set -eu
case $1 in
  */*) python=$(cd "$(dirname "$1")" && pwd)/$(basename "$1") ;;
  *) python=$1 ;;
esac
shift
cd "$(dirname "$0")/../../../.."

install_engine() {
  rm -rf "$venv" && "$python" -m venv "$venv" && sh "$recipe/install.sh" "$venv"
}

for engine in vllm sglang; do
  venv=$PWD/.cache/engines/$engine recipe=tests/runtime/engines/contract/$engine-cpu
  stamp=$({ echo "$venv"; find "$recipe" -type f ! -name start.sh ! -name '*.pyc' | LC_ALL=C sort | xargs cat; } | cksum)
  if [ "$(cat "$venv/stamp" 2>/dev/null)" != "$stamp" ]; then
    echo "Installing $engine"
    install_engine || install_engine  # One dropped download should not fail the run.
    echo "$stamp" > "$venv/stamp"
  fi
done

"$python" -m tests.runtime.engines.contract.download

# SGLang's port probes bind every interface, so all runs in a network namespace that has only loopback.
isolate="unshare --net"
$isolate true 2>/dev/null || isolate="unshare --map-root-user --net"
HF_HUB_OFFLINE=1 exec $isolate "$python" -m tests.runtime.engines.contract.loopback -m engines tests/runtime/engines/contract "$@"
