import os
from pathlib import Path

import pytest

from mpi_cluster.parallel.comm import Comm


@pytest.fixture(params=["alone", pytest.param("ranks", marks=pytest.mark.mpi)])
def comm(request):
    """A test that takes this runs in one process, and again on the ranks of mpirun."""
    if request.param == "alone":
        return Comm()
    from mpi4py import MPI

    return Comm(MPI.COMM_WORLD)


@pytest.fixture(scope="session")
def datasets():
    """The folder of third-party sets: real/, labelled/ and native/."""
    folder = os.environ.get("MPI_CLUSTER_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("MPI_CLUSTER_DATA does not name a folder of data sets")
    return Path(folder)
