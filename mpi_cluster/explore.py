"""The interactive page of a result: mpi-cluster explore RESULT.h5 [-o PAGE.html]"""

import sys
from collections.abc import Sequence
from pathlib import Path

from mpi_cluster.base.command_line import CommandParser, index_or_name
from mpi_cluster.base.exits import exit_status, print_warning
from mpi_cluster.base.streams import guard_streams
from mpi_cluster.explorer import SIGNATURE, check_explorer, draw_explorer
from mpi_cluster.reporting import check_replaceable
from mpi_cluster.reporting.stored import source_of
from mpi_cluster.reporting.team import Team
from mpi_cluster.storage.atomic import creating
from mpi_cluster.storage.places import check_not_input
from mpi_cluster.storage.result import open_result

DESCRIPTION = """\
Write a result as one interactive HTML page that needs no network and no server. The points and
their columns are read from the job's input. An earlier such page is replaced, and no other file."""


def explore(
    result_path: Path,
    output: Path | None = None,
    draw_by: Sequence[int | str] = (),
    moved_to: Sequence[str] = (),
) -> None:
    output = output or result_path.parent / f"{result_path.stem}-explorer.html"
    check_explorer(output)
    check_replaceable(output, SIGNATURE, "an explorer's page")
    with open_result(result_path) as result:
        source = source_of(result, moved_to, "--input")
    check_not_input(output, [result_path, *source.readers, *source.files])
    with creating(output, overwrite=True) as draft:
        page, warnings = draw_explorer(Team(), result_path, source, draw_by)
        draft.write_bytes(page)
    for warning in warnings:
        print_warning(warning)
    print(output)


def main(arguments: list[str] | None = None, program: str = "python -m mpi_cluster.explore") -> int:
    guard_streams()
    parser = CommandParser(program, DESCRIPTION)
    add = parser.add_argument
    add("result", type=Path, metavar="RESULT.h5", help="a job's output.path")
    add("-o", "--output", type=Path, metavar="PAGE.html", help="(default: RESULT-explorer.html)")
    add(
        "--draw-by",
        nargs="+",
        type=index_or_name,
        default=[],
        metavar="NAME",
        help="other columns to place the points by, or a dataset such as obsm/X_umap",
    )
    add("--input", nargs="+", default=[], metavar="FILE", help="the job's input, if it has moved")
    given = parser.parse_args(arguments)
    return exit_status(lambda: explore(given.result, given.output, given.draw_by, given.input))


if __name__ == "__main__":
    sys.exit(main())
