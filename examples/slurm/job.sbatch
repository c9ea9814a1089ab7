#!/bin/bash
#SBATCH --job-name=demo
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gres=gpu:8
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

out=${OUT:-runs/demo}
MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
export MASTER_ADDR MASTER_PORT=$((20000 + SLURM_JOB_ID % 10000))

# This shell gets SIGTERM only when Slurm itself ends the job, as for scancel. The trap lets the ranks save first.
trap 'ended=1' TERM
ended=
rm -f "$out/stopped"
srun --kill-on-bad-exit --cpus-per-task="$SLURM_CPUS_PER_TASK" python train.py --out "$out" "$@"
status=$?

if [[ -e $out/stopped && -z $ended ]]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
