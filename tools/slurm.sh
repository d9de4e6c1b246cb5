#!/usr/bin/env bash
# Runs `mmskel train` or `mmskel test` as a Slurm job, with the Python environment that is active at submission:
#
#   sbatch --nodes 2 --ntasks-per-node 4 --gpus-per-node 4 tools/slurm.sh train tacnn_ntu120_xset
#   sbatch --gpus 1 --cpus-per-task 4 tools/slurm.sh train tacnn_nucla --stream all --seed 0 1 2
#
# Several tasks train each run together. A single task trains several runs in parallel.
set -euo pipefail

: "${SLURM_JOB_ID:?is not set. Submit this script with sbatch.}"
arguments=("$@")

if [[ ${1:-} == train && ${SLURM_RESTART_COUNT:-0} -gt 0 ]]; then  # the job was requeued
    arguments+=(--resume)
fi
if [[ ${SLURM_NTASKS:-${SLURM_JOB_NUM_NODES:-1}} -gt 1 ]]; then
    hostnames=$(scontrol show hostnames "$SLURM_JOB_NODELIST")
    export MASTER_ADDR=${hostnames%%$'\n'*}
    export MASTER_PORT=${MASTER_PORT:-$((20000 + SLURM_JOB_ID % 10000))}  # jobs may share a node
    arguments+=(--launcher slurm)
fi
exec srun --kill-on-bad-exit=1 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" python -u -m mmskel "${arguments[@]}"
