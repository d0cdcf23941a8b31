"""The main job: mpi-cluster run, which is also python -m mpi_cluster.run."""

import gc
import os
import signal
import sys

from mpi_cluster.base.exits import exit_status, heeded_signals
from mpi_cluster.base.machine import spare_addresses
from mpi_cluster.base.streams import guard_streams
from mpi_cluster.command.arguments import parse_arguments
from mpi_cluster.parallel.launch import Launch
from mpi_cluster.parallel.processes import mpirun_stream

# At import, a BLAS library starts a spinning thread per core, in every rank. Kernels that gain by
# BLAS threads ask for them.
BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS")


def main(
    arguments: list[str] | None = None,
    program: str = "python -m mpi_cluster.run",
    predicting: bool = False,
) -> int:
    if signal.SIGINT in heeded_signals():  # no traceback for Ctrl-C while libraries load
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    gc.disable()  # what is loaded lives to the end, and sweeping it takes a sixth of the start
    spare_addresses()
    guard_streams(mpirun_stream)
    launch = Launch.detect()
    with launch.one_voice():
        options = parse_arguments(arguments, program, predicting)
    os.environ.update(dict.fromkeys(BLAS_THREADS, "1"))
    # These imports load NumPy, so they come after the line above.
    if options.check:
        from mpi_cluster.command.check import check

        gc.enable()
        ranks = options.ranks or (launch.size if launch.size != 1 else None)
        if launch.rank != 0:
            return 0
        return exit_status(lambda: check(options.config, options.overrides, ranks, options.earlier))
    from mpi_cluster.command.session import run

    gc.freeze()
    gc.enable()
    launch.spare_network_hooks()
    return run(launch, options)


if __name__ == "__main__":
    sys.exit(main())
