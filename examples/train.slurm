#!/bin/bash
# One run on two nodes:  sbatch examples/train.slurm sara_gan_tf.train examples/sara_gan.flags --data_dir prepared/mine
#SBATCH --nodes=2 --ntasks-per-node=1 --gpus-per-node=4 --cpus-per-task=8 --time=12:00:00
#SBATCH --requeue --signal=TERM@120

# On SIGTERM the workers save after the current step. The same command resumes.
srun python -m "$1" --flagfile "$2" "${@:3}"
