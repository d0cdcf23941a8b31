#!/bin/bash
# The main job as a batch job, in the environment that it was submitted from.
#
#   sbatch --nodes=4 --ntasks-per-node=64 run.sbatch config.yaml [KEY=VALUE ...]
#   sbatch --nodes=4 --ntasks-per-node=8 --cpus-per-task=8 run.sbatch config.yaml
#
# MPI_CLUSTER_PYTHON    the interpreter, if not `python`
# MPI_CLUSTER_LAUNCHER  what starts the ranks, if not the choice below: "srun --mpi=pmix", "mpirun"
#
#SBATCH --job-name=mpi-cluster

set -euo pipefail

python=${MPI_CLUSTER_PYTHON:-python}

refuse() {
    echo "error: $*" >&2
    exit 2
}

mpi_library() {
    "$python" -c 'import mpi4py
mpi4py.rc.initialize = False
from mpi4py import MPI
print(MPI.Get_library_version().strip("\0"))'
}

# Sets `launcher` to srun with a protocol, if this SLURM has it, and otherwise to mpirun.
srun_speaking() {
    launcher=(mpirun)
    if [[ $(srun --mpi=list 2>&1) == *$1* ]]; then launcher=(srun "--mpi=$1"); fi
}

choose_launcher() {
    local wheel_mpirun
    wheel_mpirun=$(dirname "$(command -v "$python")")/mpirun
    case $1 in
    *CRAY*) launcher=(srun) ;;
    *Intel*) launcher=(mpirun) ;;
    *"Open MPI"*) srun_speaking pmix ;;
    *)
        srun_speaking pmi2
        # The MPICH wheel's start-up messages are at times too long for srun's pmi2.
        if [[ -x $wheel_mpirun ]]; then launcher=("$wheel_mpirun"); fi
        ;;
    esac
}

(($# > 0)) || refuse "Name a config: sbatch [OPTIONS] run.sbatch config.yaml [KEY=VALUE ...]"
[[ ${SLURM_JOB_ID:-} ]] || refuse "This is a batch script. Submit it with sbatch."
library=$(mpi_library 2>&1) ||
    refuse "$python cannot load MPI: ${library##*$'\n'}. Before sbatch, activate mpi-cluster's" \
        "environment and load any MPI module, or set MPI_CLUSTER_PYTHON."

read -ra launcher <<<"${MPI_CLUSTER_LAUNCHER:-}"
((${#launcher[@]} > 0)) || choose_launcher "$library"

export OMP_NUM_THREADS=${SLURM_CPUS_PER_TASK:-${OMP_NUM_THREADS:-1}}
if [[ ${launcher[0]} == *srun ]]; then
    export SLURM_KILL_BAD_EXIT=1 # a rank that is killed cannot tell the others
    if [[ ${SLURM_CPUS_PER_TASK:-} ]]; then # srun may not inherit it from sbatch
        export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK
    fi
elif [[ $OMP_NUM_THREADS != 1 ]]; then
    # Open MPI 4 and 5 would put all threads of a rank on one core.
    export OMPI_MCA_hwloc_base_binding_policy=none PRTE_MCA_hwloc_default_binding_policy=none
fi

echo "Launching with: ${launcher[*]}" >&2
exec "${launcher[@]}" "$python" -m mpi_cluster.run "$@"
