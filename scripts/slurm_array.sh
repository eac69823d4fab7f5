#!/bin/sh
#SBATCH --job-name=fmog
#SBATCH --array=1-8
#SBATCH --cpus-per-task=2
#SBATCH --mem=4G
#SBATCH --time=01:00:00
#SBATCH --requeue
#
# One shard of a config for each element of a job array, and then the merged tables:
#
#     job=$(sbatch --parsable scripts/slurm_array.sh configs/uci.yaml results/uci)
#     sbatch --dependency=afterany:${job%%;*} --wrap 'fmog report results/uci'
#
# Where there are several clusters, sbatch prints `id;cluster`, of which a dependency takes the id alone.
# The array must be numbered from 1, without gaps. Submit it again to finish what ran out of time.

exec fmog crossval --config "${1:?Name a config}" -o "${2:?Name an output folder}" \
    --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" --jobs "${SLURM_CPUS_PER_TASK:-1}"
