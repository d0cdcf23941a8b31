import os
from pathlib import Path

import pytest

# Tests run more threads than there are cores, so an idle one must sleep, not spin. NumPy and OpenMP
# read these as they load, which is why the package is imported only inside the fixtures.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")


@pytest.fixture(params=["alone", pytest.param("ranks", marks=pytest.mark.mpi)])
def comm(request):
    """A test that takes this runs in one process, and again on the ranks of mpirun."""
    from mpi_cluster.parallel.comm import Comm

    if request.param == "alone":
        return Comm()
    from mpi4py import MPI

    return Comm(MPI.COMM_WORLD)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty one, made the working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def shared_folder(comm, tmp_path, monkeypatch):
    """An empty one, made the working directory of all ranks."""
    monkeypatch.chdir(comm.broadcast(tmp_path))


@pytest.fixture(scope="session")
def datasets():
    """The folder of third-party sets: real/, labelled/ and native/."""
    folder = os.environ.get("MPI_CLUSTER_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("MPI_CLUSTER_DATA does not name a folder of data sets")
    return Path(folder)
