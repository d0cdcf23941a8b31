"""The collectives that join every rank's rows."""

import numpy as np
import pytest

from mpi_cluster.parallel import comm as comm_module

KINDS = ["u1", "f4", "f8", "S3", "M8[ns]", [("row", "i8"), ("flag", "?")]]


def rows_of(rank, rows, kind):
    """Arbitrary bits, so that any change shows: NaNs and signed zeros among them."""
    data = np.random.default_rng(rank).bytes(rows * 3 * np.dtype(kind).itemsize)
    return np.frombuffer(data, kind).reshape(rows, 3)


@pytest.mark.parametrize("limit", [comm_module.MESSAGE_LIMIT, 7])
@pytest.mark.parametrize(("first", "step"), [(0, 0), (5, 0), (0, 11), (1, 1)])
def test_joined_rows_keep_every_bit(comm, monkeypatch, limit, first, step):
    monkeypatch.setattr(comm_module, "MESSAGE_LIMIT", limit)
    for kind in KINDS:
        parts = [rows_of(rank, first + step * rank, kind) for rank in range(comm.size)]
        joined = comm.concatenate(parts[comm.rank])
        assert joined.dtype == np.dtype(kind) and joined.shape == (sum(map(len, parts)), 3)
        assert joined.tobytes() == b"".join(part.tobytes() for part in parts)


def test_offsets_and_values_of_many_calls_in_a_row(comm):
    for turn in range(200):
        counts = [(turn + 7 * rank) % 13 for rank in range(comm.size)]
        assert comm.before(counts[comm.rank]) == sum(counts[: comm.rank])
        assert comm.allgather("x" * counts[comm.rank]) == ["x" * count for count in counts]
