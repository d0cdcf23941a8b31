"""The report: a result as one self-contained HTML page, or its clusters as a PNG picture.

`drawing` counts the points into pixels on every rank. Then, in one process, `sections` turn the
result into figures and text, and `page` joins them. Only those load the plotting library.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from mpi_cluster.base.arrays import Array
from mpi_cluster.base.parameters import listed
from mpi_cluster.errors import UserError
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.reporting.team import Team
from mpi_cluster.storage.atomic import creating
from mpi_cluster.storage.places import check_not_input, check_place
from mpi_cluster.storage.result import open_result

if TYPE_CHECKING:
    from mpi_cluster.reporting.drawing import Drawing

SUFFIXES = (".html", ".htm", ".png")
SIGNATURE = "mpi-cluster report"  # near the start of every file drawn here


def check_report_name(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise UserError(
            f"Cannot write a report as {path}. End the name in .html, or in .png for the picture."
        )


def check_replaceable(path: Path, signature: str = SIGNATURE, kind: str = "a report") -> None:
    """Refuse to write over anything but an earlier one of its kind, which can be drawn again."""
    check_place(path, overwrite=True)
    if path.exists():
        with path.open("rb") as file:
            if signature.encode() not in file.read(256):
                raise UserError(f"{path} exists and is not {kind}. Choose another name with -o.")


def draw_cloud(team: Team, result_path: Path, cloud: Cloud, labels: Array) -> "Drawing | None":
    """Draw the points that a job's ranks still hold. Collective; only rank 0 opens the result."""
    from mpi_cluster.reporting.drawing import draw_rows
    from mpi_cluster.reporting.rows import Rows

    if not cloud.total:
        return None
    with open_result(result_path) if team.rank == 0 else nullcontext() as result:
        return draw_rows(team, result, Rows.of_cloud(cloud, labels))


def write_report(
    result_path: Path,
    report_path: Path,
    drawing: "Drawing | None" = None,
    mode: int | None = None,
    moved_to: Sequence[str] = (),
) -> list[str]:
    """Write a result's report over any file but the result and its input. Returns warnings.

    Without the job's own `drawing`, the points are read from the input, or from where it has
    `moved_to`. `mode` has the file's permissions, if not the usual ones.
    """
    check_report_name(report_path)
    with open_result(result_path) as result:
        if moved_to:
            result.config["input"]["path"] = [str(Path(it).absolute()) for it in moved_to]
        check_not_input(report_path, [result_path, *listed(result.config["input"]["path"])])
        with creating(report_path, overwrite=True) as draft:
            from mpi_cluster.reporting.page import draw_report

            content, warnings = draw_report(
                result, report_path.suffix.lower() == ".png", SIGNATURE, drawing
            )
            write_page(draft, content, mode)
    return warnings


def write_page(draft: Path, content: bytes, mode: int | None) -> None:
    with draft.open("wb") as file:
        if mode is not None:
            draft.chmod(mode)
        file.write(content)
