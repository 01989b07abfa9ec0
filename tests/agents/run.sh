#!/bin/sh
# Run these tests where the agents can reach nothing but loopback. It needs Linux with user namespaces.
# Usage: run.sh PYTHON FOLDER_OF_THE_AGENTS [PYTEST_ARGUMENT...]
set -eu
python=$1 agents=$2
shift 2
cd "$(dirname "$0")/../.."

# The model's folder is built from files of the hub, which cannot be fetched from inside.
"$python" -c "from tests.support.folders import folder; folder('kimi_k3')"

# The namespace of processes ends whatever an agent leaves running.
exec unshare --map-root-user --net --pid --fork --mount-proc --kill-child \
  env -i PATH="$agents:$(dirname "$(command -v node)"):/usr/bin:/bin:/usr/sbin:/sbin" LANG=C.UTF-8 \
  OMP_NUM_THREADS=1 INSTALLED_AGENTS="$agents" \
  sh -c 'ip link set lo up && "$@"' sh \
  "$python" -m pytest -rfEs -p no:langsmith_plugin -m agents tests/agents "$@"
