"""The report: a result as one self-contained HTML page, or its clusters as a PNG picture.

`scene` streams the points into pixels, `sections` turn the result into figures and text, and `page`
joins them. The plotting library is loaded only once there is something to draw.
"""

from pathlib import Path

from mpi_cluster.errors import UserError
from mpi_cluster.storage.atomic import check_not_input, check_place, creating
from mpi_cluster.storage.result import open_result

SUFFIXES = (".html", ".htm", ".png")
SIGNATURE = "mpi-cluster report"  # near the start of every file drawn here


def check_report_name(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise UserError(
            f"Cannot write a report as {path}. End the name in .html, or in .png for the picture."
        )


def check_replaceable(path: Path) -> None:
    """Refuse to write over anything but an earlier report, which can always be drawn again."""
    check_report_name(path)
    check_place(path, overwrite=True)
    if path.exists():
        with path.open("rb") as file:
            if SIGNATURE.encode() not in file.read(256):
                raise UserError(f"{path} exists and is not a report. Choose another name with -o.")


def write_report(result_path: Path, report_path: Path) -> list[str]:
    """Draw a result, replacing any file but the result and its input. Returns warnings."""
    check_report_name(report_path)
    with open_result(result_path) as result:
        inputs = result.config["input"]["path"]
        check_not_input(report_path, [inputs] if isinstance(inputs, str) else inputs)
        check_not_input(report_path, [result_path])
        with creating(report_path, overwrite=True) as draft:
            from mpi_cluster.reporting.page import draw

            content, warnings = draw(result, report_path.suffix.lower() == ".png", SIGNATURE)
            draft.write_bytes(content)
    return warnings
