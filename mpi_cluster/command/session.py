"""One rank's life: start MPI if there are others, do the job, and end well whatever happens."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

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
from mpi_cluster.explorer import draw_explorer
from mpi_cluster.parallel.comm import Comm, World
from mpi_cluster.parallel.launch import Launch, forget, needs_pmix, speaks_pmix, yield_when_crowded
from mpi_cluster.reporting import draw_cloud, write_page, write_report
from mpi_cluster.reporting.team import GaveUp, Team, failure_text
from mpi_cluster.storage.atomic import check_place, creating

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
            summary = _with_explorer(summary, outcome, log)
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
        return _without("report", summary, log, str(failure)), None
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
            for warning in write_report(*files, drawing, summary.page_modes.get("report")):
                log.warn(warning)
    except Exception as error:
        return _without("report", summary, log, failure_text(error))
    return summary


def _with_explorer(summary: Summary, outcome: Outcome, log: RunLog) -> Summary:
    """The ranks that read the input read it again, for the rows that are shown. Collective."""
    output, share, team = summary.output, outcome.share, Team(outcome.cloud.comm)
    if output.explorer is None or summary.result is None:
        return summary
    readers = team if share.access.io == "all" else Team()
    try:
        with team.together(), log.stage("explorer"):
            if readers is team or team.rank == 0:
                page, warnings = draw_explorer(readers, summary.result, share.source)
            if team.rank == 0:
                with creating(Path(output.explorer), output.overwrite, OVERWRITE_CURE) as draft:
                    write_page(draft, page, summary.page_modes.get("explorer"))
                for warning in warnings:
                    log.warn(warning)
    except GaveUp as failure:
        return _without("explorer", summary, log, str(failure))
    return summary


def _without(page: str, summary: Summary, log: RunLog, failure: str) -> Summary:
    output, command = summary.output, {"report": "report", "explorer": "explore"}[page]
    again = f" To try again: mpi-cluster {command} {near(output.path)}" if output.path else ""
    log.warn(f"The result is written, but its {page} failed ({failure}).{again}")
    unset: dict[str, Any] = {page: None}
    return replace(summary, output=replace(output, **unset))
