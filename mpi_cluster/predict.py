"""Label new rows with a stored result's clusters: mpi-cluster predict RESULT.h5 INPUT -o OUTPUT"""

import sys

from mpi_cluster import run


def main(arguments: list[str] | None = None, program: str = "python -m mpi_cluster.predict") -> int:
    return run.main(arguments, program, predicting=True)


if __name__ == "__main__":
    sys.exit(main())
