#!/bin/sh
# usage: run.sh PYTHON [pytest arguments]
# Runs the contract suite on every engine, after install.sh has put vLLM and SGLang in place.
set -eu
case $1 in
  */*) python=$(cd "$(dirname "$1")" && pwd)/$(basename "$1") ;;
  *) python=$1 ;;
esac
shift
cd "$(dirname "$0")/../../../.."

tests/runtime/engines/contract/install.sh "$python"
"$python" -m tests.runtime.engines.contract.download

# SGLang's port probes bind every interface, so all runs in a network namespace that has only loopback.
isolate="unshare --net"
$isolate true 2>/dev/null || isolate="unshare --map-root-user --net"
HF_HUB_OFFLINE=1 exec $isolate "$python" -m tests.runtime.engines.contract.loopback -m "engines and not gguf" tests/runtime/engines/contract "$@"
