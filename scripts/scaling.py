"""`mpi-cluster scaling`, from a clone."""

import sys

from mpi_cluster.scaling.command import main

if __name__ == "__main__":
    sys.exit(main(program="python scripts/scaling.py"))
