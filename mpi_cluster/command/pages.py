"""The report and the explorer, made once the result is safe: a failure here is only a warning."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mpi_cluster.base.run_log import RunLog
from mpi_cluster.base.wording import short_path
from mpi_cluster.command.outcome import Outcome
from mpi_cluster.command.outputs import OVERWRITE_CURE
from mpi_cluster.command.running import within_budget
from mpi_cluster.command.summary import Summary
from mpi_cluster.explorer import draw_explorer
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.reporting import draw_cloud, write_page, write_report
from mpi_cluster.reporting.team import GaveUp, Team, failure_text
from mpi_cluster.storage.atomic import creating
from mpi_cluster.storage.places import check_place

if TYPE_CHECKING:
    from mpi_cluster.reporting.drawing import Drawing


def draw_points(
    summary: Summary, outcome: Outcome, log: RunLog
) -> tuple[Summary, "Drawing | None"]:
    """Each rank draws its points, if a report is wanted. Collective."""
    if summary.output.report is None or summary.result is None:
        return summary, None
    cloud, team = outcome.cloud, Team(outcome.cloud.comm)
    try:
        with team.together(), log.stage("draw"):
            drawing = draw_cloud(team, summary.result, cloud, outcome.clustering.labels)
    except GaveUp as failure:
        return _without("report", summary, log, str(failure)), None
    return summary, drawing


def with_report(summary: Summary, drawing: "Drawing | None", log: RunLog) -> Summary:
    output = summary.output
    if output.report is None or summary.result is None:
        return summary
    result, report = summary.result, Path(output.report)

    def write(*_: object) -> list[str]:
        return write_report(result, report, drawing, summary.page_modes.get("report"))

    assert summary.budget is not None
    try:
        with log.stage("report"):
            # Another job may have taken the name since it was checked.
            check_place(report, output.overwrite, OVERWRITE_CURE)
            for warning in within_budget(Comm(), RunLog(), summary.budget.for_the_report, write):
                log.warn(warning)
    except Exception as error:
        return _without("report", summary, log, failure_text(error))
    return summary


def with_explorer(summary: Summary, outcome: Outcome, log: RunLog) -> Summary:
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
    again = ""
    if output.path:
        again = f" To try again: mpi-cluster {command} {shlex.quote(short_path(output.path))}"
    log.warn(f"The result is written, but its {page} failed ({failure}).{again}")
    unset: dict[str, Any] = {page: None}
    return replace(summary, output=replace(output, **unset))
