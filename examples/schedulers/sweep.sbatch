#!/usr/bin/env bash
# A sweep in four parts, as a Slurm array. Every node needs queuelab on its PATH, and must share the current folder.
#
#   queuelab example prefetch > prefetch.toml
#   job=$(sbatch --parsable sweep.sbatch)
#   sbatch --dependency="afterok:${job%;*}" --kill-on-invalid-dep=yes --wrap 'queuelab merge parts/* --out whole'
#
# The merge job fails if an expectation fails, as one does here. The report is still written.
# To change the number of parts, change both --array and --shard, and remove the old parts.
#
#SBATCH --job-name=sweep
#SBATCH --array=0-3
#SBATCH --cpus-per-task=1
#SBATCH --time=10
set -euo pipefail

queuelab sweep prefetch.toml --variant balanced --vary consumer.workers.prefetch=1..8 \
    --jobs "$SLURM_CPUS_PER_TASK" --shard "$SLURM_ARRAY_TASK_ID/4" --out "parts/$SLURM_ARRAY_TASK_ID"
