"""Integers that float64 would round are refused, however they arrive."""

import numpy as np
import pytest

import mpi_cluster
from mpi_cluster.base.arrays import first_rounded
from mpi_cluster.errors import UserError

TIMES = 1_700_000_000_000_000_000 + 100 * np.arange(40)  # the first is exact
TABLE = np.column_stack([np.arange(40), TIMES])
REFUSAL = r"Row 1, column 1 .* float64 cannot hold exactly"


def test_first_rounded():
    for dtype in (np.int64, ">i8", np.uint64, object):
        assert first_rounded(np.array([[0, 2**53], [2**60, 2**53 + 1]], dtype)) == (1, 1)
        assert first_rounded(np.array([2**53, 2**60], dtype)) is None
        assert first_rounded(np.array([2**63 - 1], dtype)) == (0,)
        assert first_rounded(np.empty((0, 2), dtype)) is None
    assert first_rounded(np.array([-(2**63), -(2**53) - 1])) == (1,)


def test_every_container():
    import pandas as pd
    from scipy.sparse import csr_array

    frame = pd.DataFrame({"x": np.arange(40.0), "t": TIMES})
    for given in [
        TABLE,
        TABLE.astype(np.uint64),
        TABLE.astype(object),
        TABLE.astype("datetime64[ns]"),
        TABLE.tolist(),
        [(0.5, time) for time in TIMES],
        [[0, 2**70], [0, 2**70 + 1]],
        frame,
        frame.astype({"t": "Int64"}),
        frame.astype({"t": "int64[pyarrow]"}),
        frame.astype({"t": "category"}),
        csr_array(TABLE),
    ]:
        for metric in ("euclidean", "canberra"):
            with pytest.raises(UserError, match=REFUSAL):
                mpi_cluster.DBSCAN(50, min_samples=2, metric=metric).fit(given)


def test_every_door():
    doors = [
        *(
            getattr(mpi_cluster, n)().fit
            for n in ("AFDBSCAN", "CURD", "GridGradient", "GridDensity")
        ),
        mpi_cluster.dbscan,
        mpi_cluster.DBSCAN().fit([[0, 0]]).predict,
        mpi_cluster.DBSCAN(metric="canberra").fit([[0, 0]]).predict,
        lambda X: mpi_cluster.fcho(X, np.arange(40) // 10),
    ]
    for door in doors:
        with pytest.raises(UserError, match=REFUSAL):
            door(TABLE)


def test_large_values_that_lose_nothing_are_taken():
    for rows in ([[2**60], [2**60 + 256], [2**61]], [[1e300], [1e300], [1]]):
        assert mpi_cluster.DBSCAN(300, min_samples=2).fit_predict(rows).tolist() == [0, 0, -1]


def test_one_rank_s_integers_are_refused_on_all(comm):
    rows = TABLE if comm.rank == comm.size - 1 else TABLE % 1000
    with pytest.raises(UserError, match=REFUSAL):
        mpi_cluster.DBSCAN(comm=comm._mpi).fit(rows)
