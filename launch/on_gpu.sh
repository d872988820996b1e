#!/usr/bin/env bash
# Runs a jaxalign command on the GPUs of this host, and fails if they cannot be used.
#
#   launch/on_gpu.sh score --model=openai-community/gpt2 --benchmark=pereira2018 --out=out
set -euo pipefail

# JAX falls back to the CPU unless told: the first stops it if CUDA cannot load, and the second if it sees no GPU.
export JAX_PLATFORMS=${JAX_PLATFORMS:-cuda,cpu} JAX_PLATFORM_NAME=gpu
exec jaxalign "$@"
