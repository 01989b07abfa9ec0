#!/bin/sh
# usage: start.sh VENV MODEL_DIR PORT [more flags]
# Without the HOST_IP and IFNAME variables it opens a socket toward a public address to learn its own.
venv=$1 model=$2 port=$3; shift 3
export SGLANG_USE_CPU_ENGINE=1 SGLANG_HOST_IP=127.0.0.1 VLLM_HOST_IP=127.0.0.1 GLOO_SOCKET_IFNAME=lo DO_NOT_TRACK=1 HF_HUB_OFFLINE=1
export SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE="file://$(mktemp -d)/store" OMP_NUM_THREADS=1 TORCHDYNAMO_DISABLE=1
exec "$venv/bin/python" -m sglang.launch_server --model-path "$model" --served-model-name m --host 127.0.0.1 --port "$port" \
  --nccl-port $((port + 1)) --device cpu --attention-backend torch_native --dtype float32 --context-length 4096 \
  --max-total-tokens 8192 --max-running-requests 8 --disable-overlap-schedule --skip-server-warmup "$@"
