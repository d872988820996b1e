#!/usr/bin/env bash
# Checks jaxalign's numbers on this GPU, then times it beside PyTorch. It needs no network, data or installation:
# only a checkout, and a Python with jaxalign's dependencies, pytest, and CUDA builds of JAX and PyTorch.
#
#   launch/gpu_check.sh [parity] [throughput] [pytorch]     (all three by default)
set -uo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
export PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1 HF_HUB_OFFLINE=1

# Hidden states, surprisal, ridge scores, attention kernels and 20 training steps, against PyTorch and scikit-learn.
parity() {
    XLA_PYTHON_CLIENT_PREALLOCATE=false "$python" -m pytest -q \
        tests/models/test_parity.py tests/readout tests/encoding \
        tests/training/test_kernels.py tests/training/test_step.py
}
throughput() {
    "$python" -m jaxalign throughput --tied --dropout=0 --seconds=3 &&
        "$python" -m jaxalign throughput --jobs=training --seconds=3
}
pytorch() {
    "$python" -m perf.training
}

"$python" -c '
import jax
print("JAX", jax.__version__, "on", jax.device_count(), "x", jax.devices()[0].device_kind)
raise SystemExit(None if jax.default_backend() == "gpu" else "JAX sees no GPU, so there is nothing to check.")' || exit
(($#)) || set -- parity throughput pytorch
failed=()
for check in "$@"; do
    echo "== $check"
    case $check in
        parity | throughput | pytorch) "$check" || failed+=("$check") ;;
        *) echo "unknown check: choose from parity, throughput, pytorch" >&2; exit 2 ;;
    esac
done
if ((${#failed[@]})); then
    echo "Failed: ${failed[*]}" >&2
    exit 1
fi
echo "All checks passed."
