#!/usr/bin/env bash
# Trains one model on several nodes, and queues itself again when its time runs out. Submit it from an environment
# that has jaxalign, with a corpus and a run folder that every node sees:
#
#   sbatch --nodes=2 --gpus-per-node=4 launch/slurm_train.sbatch --config=gpt2 --corpus=corpus --words=1B --out=runs/1B
#
#SBATCH --job-name=jaxalign
#SBATCH --ntasks-per-node=1
# Ask for more with the same flag, not with --gres.
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=64G
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# Five minutes before the limit, the trainers get SIGTERM, save, and exit with status 143.
#SBATCH --signal=TERM@300
set -uo pipefail
# Slurm runs a copy of this script from its own folder, so it cannot call the others.

# JAX falls back to the CPU unless told: the first stops it if CUDA cannot load, and the second if it sees no GPU.
export JAX_PLATFORMS=${JAX_PLATFORMS:-cuda,cpu} JAX_PLATFORM_NAME=gpu

srun jaxalign train --distributed "$@"
status=$?
if ((status == 143)); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
