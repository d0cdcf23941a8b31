"""The main job: python -m mpi_cluster.run CONFIG [KEY=VALUE ...]"""

import argparse
import os
import signal
import sys
from typing import NoReturn

from mpi_cluster.base.exits import MISTAKE, exit_status, heeded_signals
from mpi_cluster.base.streams import guard_streams
from mpi_cluster.base.version import VERSION
from mpi_cluster.parallel.launch import Launch
from mpi_cluster.parallel.processes import mpirun_stream

DESCRIPTION = """\
Cluster the points of HDF5 files, alone or under mpirun or srun, and write one label per row."""
EPILOG = """\
a config to start from (its paths are relative to it; only the two paths are required):
  input:
    path: points.h5         # a file, a list or a glob
    dataset: points         # if the file has several
  output:
    path: out/result.h5
    report: out/report.html
    overwrite: false
  method:
    name: dbscan            # or hdbscan, af-dbscan, curd, grid-gradient, grid-density
    eps: auto               # or a distance
    min_samples: auto       # or a count

examples:
  mpirun -n 8 python -m mpi_cluster.run config.yaml
  python -m mpi_cluster.run config.yaml method.eps=0.5 output.path=wider.h5
  python -m mpi_cluster.run config.yaml --check --ranks 256

Progress and warnings go to stderr, and the summary to stdout. The exit status is 0 when
the result is written, 2 for a mistake in the config or the input, and any other for a failure.
Every key is described in docs/configuration.md."""
# At import, a BLAS library starts a spinning thread per core, in every rank. Kernels that gain by
# BLAS threads ask for them.
BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS")


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(MISTAKE, f"error: {message}. See {self.prog} --help.\n")


def parse_arguments(arguments: list[str] | None) -> argparse.Namespace:
    parser = Parser(
        prog="python -m mpi_cluster.run",
        description=DESCRIPTION,
        epilog=EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("config", help="the YAML file that describes the job")
    add("overrides", nargs="*", default=[], metavar="KEY=VALUE", help="a dotted key's YAML value")
    add("--check", action="store_true", help="check the job and print its plan; needs no MPI")
    add("--ranks", type=int, metavar="N", help="with --check: the number of ranks to plan for")
    add("-q", "--quiet", action="store_true", help="show no progress")
    add("--version", action="version", version=f"mpi-cluster {VERSION}")
    options = parser.parse_intermixed_args(arguments)
    if options.ranks is not None and not options.check:
        parser.error("--ranks goes with --check; to run on N ranks, use mpirun -n N")
    if options.ranks is not None and options.ranks < 1:
        parser.error("--ranks must be at least 1")
    return options


def main(arguments: list[str] | None = None) -> int:
    if signal.SIGINT in heeded_signals():  # no traceback for Ctrl-C while libraries load
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    guard_streams(mpirun_stream)
    launch = Launch.detect()
    with launch.one_voice():
        options = parse_arguments(arguments)
    os.environ.update(dict.fromkeys(BLAS_THREADS, "1"))
    # These imports load NumPy, so they come after the line above.
    if options.check:
        from mpi_cluster.command.check import check

        ranks = options.ranks or (launch.size if launch.size != 1 else None)
        if launch.rank != 0:
            return 0
        return exit_status(lambda: check(options.config, options.overrides, ranks))
    from mpi_cluster.command.session import run

    return run(launch, options.config, options.overrides, options.quiet)


if __name__ == "__main__":
    sys.exit(main())
