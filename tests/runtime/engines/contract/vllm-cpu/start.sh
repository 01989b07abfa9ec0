#!/bin/sh
# usage: start.sh VENV MODEL_DIR PORT [more vllm serve flags]
# Without the HOST_IP and IFNAME variables it opens a socket toward a public address to learn its own.
venv=$1 model=$2 port=$3; shift 3
export VLLM_NO_USAGE_STATS=1 DO_NOT_TRACK=1 VLLM_HOST_IP=127.0.0.1 GLOO_SOCKET_IFNAME=lo HF_HUB_OFFLINE=1
export VLLM_CPU_OMP_THREADS_BIND=nobind OMP_NUM_THREADS=1 VLLM_ENABLE_V1_MULTIPROCESSING=0 TORCHDYNAMO_DISABLE=1
exec "$venv/bin/vllm" serve "$model" --served-model-name m --host 127.0.0.1 --port "$port" \
  --enable-scale-out --enable-prompt-tokens-details --dtype float32 --enforce-eager \
  --max-model-len 4096 --max-num-seqs 8 --kv-cache-memory-bytes 400000000 \
  --compilation-config '{"custom_ops":["none"]}' --kernel-config '{"enable_jit_warmup":false}' "$@"
