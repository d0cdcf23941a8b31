"""Output that cannot be written costs neither the result nor the exit status."""

import os
import sys

import numpy as np
import pytest
from commands import blobs, finish, reference, start, succeed, write_job

from mpi_cluster import read_result

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses /dev/full and /proc")


@pytest.fixture
def broken(request):
    """Options for `start` that break stdout and stderr in the way that the parameter names."""
    if request.param == "closed":
        yield {"prefix": ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh"]}
        return
    if request.param == "full":
        stream = os.open("/dev/full", os.O_WRONLY)
    else:
        reading, stream = os.pipe()
        os.close(reading)
    yield {"stdout": stream, "stderr": stream}
    os.close(stream)


@pytest.mark.parametrize(
    ("broken", "ranks"),
    [("closed", 1), ("full", 1), ("unread", 1), ("full", 3), ("unread", 3)],
    indirect=["broken"],
)
def test_the_job(tmp_path, broken, ranks):
    result = write_job(tmp_path, blobs(), eps=0.3, min_samples=5)
    succeed(tmp_path, ranks=ranks, **broken)
    assert np.array_equal(read_result(result).labels, reference(blobs(), 0.3, 5)[0])
    assert list(result.parent.iterdir()) == [result]


@pytest.mark.slow
@pytest.mark.parametrize("broken", ["closed", "full", "unread"], indirect=True)
def test_the_other_commands(tmp_path, broken):
    def status(module, *arguments):
        program = ["-m", f"mpi_cluster.{module}"]
        return finish(start(tmp_path, *arguments, program=program, **broken)).returncode

    np.save(tmp_path / "points.npy", blobs(300))
    assert status("convert", "points.npy", "points.h5") == 0
    write_job(tmp_path, eps=0.5, min_samples=5)
    assert status("run", "--help") == status("run", "config.yaml", "--check") == 0
    assert status("run", "config.yaml") == 0
    assert status("run", "config.yaml") == 2
    assert status("report", "out/result.h5", "-o", "picture.png") == 0
    assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")
