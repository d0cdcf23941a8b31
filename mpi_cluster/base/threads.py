"""How many threads a rank takes unless told: one rule for the command and the estimators."""

from mpi_cluster.base.machine import Seat, core_share, number_in
from mpi_cluster.kernels.base.jobs import openmp_limit

MAX_THREADS = 1024  # more than any node has cores, so a larger number is a mistake


def automatic_threads(seat: Seat, seats: list[Seat]) -> int:
    # Where SLURM does not bind tasks to cores, only its variable tells which are ours.
    share = min(core_share(seat, seats), number_in("SLURM_CPUS_PER_TASK") or MAX_THREADS)
    return min(number_in("OMP_NUM_THREADS") or share, openmp_limit(), MAX_THREADS)
