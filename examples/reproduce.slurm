#!/bin/bash
# One task for each run that `reproduce --list_runs` wrote:  sbatch --array=1-36 examples/reproduce.slurm tables/runs.txt
#SBATCH --gpus=1 --cpus-per-task=8 --time=12:00:00
#SBATCH --requeue --signal=TERM@120

read -r module flagfile < <(sed -n "${SLURM_ARRAY_TASK_ID}p" "$1")
srun python -m "$module" --flagfile "$flagfile"
