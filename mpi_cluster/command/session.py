"""One rank's life: start MPI if there are others, do the job, and end well whatever happens."""

from contextlib import ExitStack

from mpi_cluster.base.machine import usable_cores
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.command.arguments import Arguments
from mpi_cluster.command.faults import Ending
from mpi_cluster.command.job import run_job
from mpi_cluster.command.pages import with_report
from mpi_cluster.command.progress import Progress
from mpi_cluster.errors import UserError
from mpi_cluster.parallel.comm import Comm, World
from mpi_cluster.parallel.launch import Launch, forget, needs_pmix, speaks_pmix, yield_when_crowded


def run(launch: Launch, arguments: Arguments) -> int:
    """Returns the exit status."""
    ending = Ending(launch)
    with launch.one_voice():
        try:
            world = _join(launch)
        except UserError as error:
            ending.refuse(error)
    ending.take_over(world)
    comm = world.comm if world else Comm()
    log = RunLog()
    if comm.rank == 0:
        log = progress = Progress(arguments.quiet)
        ending.clear_progress = progress.silence
    with ExitStack() as until_reported:
        try:
            summary, drawing = run_job(comm, log, arguments, until_reported)
        except Exception as error:
            until_reported.close()
            return ending.fail(error)
        # The other ranks leave now: they have nothing to wait for, and their cores are free.
        ending.close()
        if comm.rank == 0:
            summary = with_report(summary, drawing, log)
            if excess := summary.budget and summary.budget.excess(summary.figures["peak_memory"]):
                log.warn(excess)
    if comm.rank == 0:
        print(summary.text(log))
    return 0


def _join(launch: Launch) -> World | None:
    if launch.size == 1:
        return None
    yield_when_crowded(usable_cores())
    world = World()
    mismatch = UserError(
        f"{launch.launcher.name} started {launch.size or 'several'} copies that cannot reach each "
        f"other, because it does not match the MPI library in use, {world.library}. Use that "
        "library's own mpirun, or srun with --mpi=pmi2 for MPICH or --mpi=pmix for Open MPI. "
        "The mpich package from pip hides any other MPI: uninstall it to use your site's. "
        f"If you started only one, unset {launch.launcher.size or launch.launcher.rank}."
    )
    if not speaks_pmix(world.build):
        if needs_pmix():
            raise mismatch
        forget("PMIX_")
    world.start()
    if world.comm.size == 1 and (launch.size is not None or launch.rank > 0):
        world.close()
        raise mismatch
    return world
