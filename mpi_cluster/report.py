"""The report of a result: mpi-cluster report RESULT.h5 [-o REPORT.html]"""

import sys
from collections.abc import Sequence
from pathlib import Path

from mpi_cluster.base.command_line import CommandParser
from mpi_cluster.base.exits import exit_status, print_warning
from mpi_cluster.base.streams import guard_streams
from mpi_cluster.reporting import check_replaceable, check_report_name, write_report

DESCRIPTION = """\
Draw a result as one HTML page that needs no network, or its clusters alone as a PNG picture.
The points are read from the job's input. An earlier report is replaced, and no other file."""


def report(result: Path, output: Path | None, moved_to: Sequence[str] = ()) -> None:
    output = output or result.parent / f"{result.stem}.html"
    check_report_name(output)
    check_replaceable(output)
    for warning in write_report(result, output, moved_to=moved_to):
        print_warning(warning)
    print(output)


def main(arguments: list[str] | None = None, program: str = "python -m mpi_cluster.report") -> int:
    guard_streams()
    parser = CommandParser(program, DESCRIPTION)
    add = parser.add_argument
    add("result", type=Path, metavar="RESULT.h5", help="a job's output.path")
    add("-o", "--output", type=Path, help="a .html or .png file (default: RESULT.html)")
    add("--input", nargs="+", default=[], metavar="FILE", help="the job's input, if it has moved")
    options = parser.parse_args(arguments)
    return exit_status(lambda: report(options.result, options.output, options.input))


if __name__ == "__main__":
    sys.exit(main())
