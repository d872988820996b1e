#!/usr/bin/env bash
# Runs an experiment in a folder that every node sees, and queues itself again when its time runs out.
#
# As an array, each task takes whole runs and models for itself:
#   sbatch --array=0-7 --gpus-per-node=4 launch/slurm_experiment.sbatch --config=paper --out=paper
# On several nodes, they train each model together, and then share out the scoring:
#   sbatch --nodes=4 --gpus-per-node=4 launch/slurm_experiment.sbatch --config=paper --out=paper --distributed
#
#SBATCH --job-name=jaxalign-experiment
#SBATCH --ntasks-per-node=1
# Ask for more with the same flag, not with --gres.
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=64G
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# Five minutes before the limit, the workers get SIGTERM, save any run in progress, and exit with status 143.
#SBATCH --signal=TERM@300
set -uo pipefail
# Slurm runs a copy of this script from its own folder, so it cannot call the others.

# JAX falls back to the CPU unless told: the first stops it if CUDA cannot load, and the second if it sees no GPU.
export JAX_PLATFORMS=${JAX_PLATFORMS:-cuda,cpu} JAX_PLATFORM_NAME=gpu

srun jaxalign experiment "$@"
status=$?
if ((status == 143)); then
    # One task of an array has the array's own job id, which alone would name every task.
    scontrol requeue "${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}"
fi
exit "$status"
