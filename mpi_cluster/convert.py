"""mpi-cluster convert IN OUT.h5: other formats to plain HDF5."""

import argparse
import sys
from pathlib import Path

from mpi_cluster.base.exits import exit_status
from mpi_cluster.base.streams import guard_streams
from mpi_cluster.formats.conversion import convert
from mpi_cluster.formats.settings import InputSettings


def main(arguments: list[str] | None = None, program: str = "python -m mpi_cluster.convert") -> int:
    guard_streams()
    parser = argparse.ArgumentParser(
        prog=program,
        description="Write a table or a point cloud, such as CSV, Parquet or LAS, as plain HDF5.",
    )
    parser.add_argument("path", metavar="IN")
    parser.add_argument("target", metavar="OUT.h5", type=Path)
    parser.add_argument("--overwrite", action="store_true", help="replace OUT.h5 if it exists")
    parser.add_argument(
        "--columns", nargs="+", metavar="NAME", help="only these; numbers from 0 if unnamed"
    )
    parser.add_argument("--key", help="the table to read, where a file has several")
    text = parser.add_argument_group("text tables")
    text.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ','")
    text.add_argument("--encoding", default=InputSettings.encoding, help="default: %(default)s")
    text.add_argument("--skip-lines", nargs="+", type=int, metavar="N", help="counting from 1")
    options = vars(parser.parse_args(arguments))
    target, overwrite = map(options.pop, ["target", "overwrite"])
    return exit_status(lambda: print(convert(InputSettings(**options), target, overwrite)))


if __name__ == "__main__":
    sys.exit(main())
