"""One rank's life: start MPI if there are others, do the job, and end well whatever happens."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from mpi_cluster.base.machine import usable_cores
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.base.wording import near
from mpi_cluster.command.arguments import Arguments
from mpi_cluster.command.faults import Ending
from mpi_cluster.command.job import run_job
from mpi_cluster.command.outcome import Outcome
from mpi_cluster.command.outputs import OVERWRITE_CURE
from mpi_cluster.command.progress import Progress
from mpi_cluster.command.summary import Summary
from mpi_cluster.errors import UserError
from mpi_cluster.parallel.comm import Comm, World
from mpi_cluster.parallel.launch import Launch, forget, needs_pmix, speaks_pmix, yield_when_crowded
from mpi_cluster.reporting import draw_cloud, write_report
from mpi_cluster.reporting.team import GaveUp, Team, failure_text
from mpi_cluster.storage.atomic import check_place

if TYPE_CHECKING:
    from mpi_cluster.reporting.drawing import Drawing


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
        ending.make_way = progress.silence
    with ExitStack() as until_reported:
        try:
            summary, outcome = run_job(comm, log, arguments, until_reported)
            summary, drawing = _draw(summary, outcome, log)
        except Exception as error:
            until_reported.close()
            return ending.fail(error)
        del outcome
        # The other ranks leave now: they have nothing to wait for, and their cores are free.
        ending.close()
        if comm.rank == 0:
            summary = _with_report(summary, drawing, log)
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


def _draw(summary: Summary, outcome: Outcome, log: RunLog) -> tuple[Summary, "Drawing | None"]:
    """Each rank draws its points, if a report is wanted. The result is safe by now. Collective."""
    if summary.output.report is None or summary.result is None:
        return summary, None
    cloud, team = outcome.cloud, Team(outcome.cloud.comm)
    try:
        with team.together(), log.stage("draw"):
            drawing = draw_cloud(team, summary.result, cloud, outcome.clustering.labels)
    except GaveUp as failure:
        return _without_report(summary, log, str(failure)), None
    return summary, drawing


def _with_report(summary: Summary, drawing: "Drawing | None", log: RunLog) -> Summary:
    output = summary.output
    if output.report is None or summary.result is None:
        return summary
    try:
        with log.stage("report"):
            # Another job may have taken the name since it was checked.
            check_place(Path(output.report), output.overwrite, OVERWRITE_CURE)
            files = summary.result, Path(output.report)
            for warning in write_report(*files, drawing, summary.report_mode):
                log.warn(warning)
    except Exception as error:
        return _without_report(summary, log, failure_text(error))
    return summary


def _without_report(summary: Summary, log: RunLog, failure: str) -> Summary:
    output = summary.output
    again = f" To try again: mpi-cluster report {near(output.path)}" if output.path else ""
    log.warn(f"The result is written, but its report failed ({failure}).{again}")
    return replace(summary, output=replace(output, report=None))
