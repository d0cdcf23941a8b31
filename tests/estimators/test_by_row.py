"""`groups`, `times` and a list of eps, in Python."""

import pickle
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from apart import brute_apart, by_first_row, each_alone
from commands import blobs
from support import my_rows

from mpi_cluster import DBSCAN, HDBSCAN
from mpi_cluster.errors import UserError
from mpi_cluster.points.groups import UNKNOWN, Coded, Groups

RNG = np.random.default_rng(4)
X, FRAMES = blobs(500), RNG.integers(4, size=500)
NAMES = np.array(["é", "b", "", "longer"])[FRAMES]
TIMES = np.datetime64("2024-10-27", "ns") + RNG.integers(4, size=500).astype("m8[m]")
TIMES += (FRAMES % 2).astype("m8[ns]")
MINUTE = np.timedelta64(1, "m")


@pytest.mark.parametrize(
    "values",
    [
        RNG.integers(-(2**63), 2**63, 40)[RNG.integers(40, size=300)],
        np.arange(300, dtype=np.uint64) % 7 + np.uint64(2**63 - 3),
        np.sort(RNG.integers(-128, 128, 300, np.int8)),
        np.char.encode(np.sort(RNG.integers(2000, size=300)).astype(str)),
        np.ones(2),
    ],
)
def test_groups_are_numbered_in_order_on_any_ranks(comm, values):
    def coded(column):
        own = Coded.of(my_rows(column, comm))
        return Coded(own.names.astype(column.dtype), own.codes)

    names, places = np.unique(values[1::2], return_inverse=True)
    groups, numbers = Groups.of(comm, coded(values[1::2]))
    assert np.array_equal(comm.concatenate(numbers), places) and groups.count == len(names)
    assert np.array_equal(comm.concatenate(groups.names_of(comm, numbers)), values[1::2])
    found = comm.concatenate(groups.numbers_of(comm, coded(values)))
    assert np.array_equal(
        found, np.where(np.isin(values, names), names.searchsorted(values), UNKNOWN)
    )


@pytest.mark.parametrize("groups", [FRAMES - 2.0, NAMES, FRAMES > 1], ids=["whole", "text", "bool"])
@pytest.mark.parametrize("form", [np.asarray, list, pd.Categorical, pd.Series])
def test_groups(comm, groups, form):
    model = DBSCAN(1, min_samples=3, comm=comm._mpi)
    labels = comm.concatenate(
        model.fit_predict(my_rows(X, comm), groups=form(my_rows(groups, comm)))
    )
    assert np.array_equal(labels, brute_apart(X, 1, 3, groups))
    assert np.array_equal(model.clusters_.group[labels[labels >= 0]], groups[labels >= 0])
    with pytest.raises(UserError, match="fitted with groups or times"):
        model.predict(X)
    assert model.fit(my_rows(X, comm)).clusters_.group is None and len(model.predict(X)) == 500


def test_hdbscan_with_groups(comm):
    points = X.copy()
    points[7] = np.nan
    model = HDBSCAN(comm=comm._mpi).fit(my_rows(points, comm), groups=my_rows(NAMES, comm))
    alone = each_alone(NAMES, lambda rows: HDBSCAN().fit(points[rows]).labels_)
    assert np.array_equal(comm.concatenate(model.labels_), np.where(np.arange(500) == 7, -3, alone))
    assert np.array_equal(model.clusters_.group[alone[alone >= 0]], NAMES[alone >= 0])
    cut = each_alone(NAMES, lambda rows: HDBSCAN().fit(points[rows]).dbscan_clustering(1.2))
    assert np.array_equal(by_first_row(comm.concatenate(model.dbscan_clustering(1.2))), cut)


@pytest.mark.parametrize(
    ("times", "window"),
    [
        (TIMES, "1 min"),
        (pd.DatetimeIndex(TIMES, tz="UTC").tz_convert("Europe/Berlin"), pd.Timedelta("1min")),
        (TIMES - TIMES.min(), timedelta(minutes=1)),
        (TIMES.view(np.int64), 60 * 10**9),
    ],
)
def test_times(comm, times, window):
    model = DBSCAN(1, min_samples=3, time_eps=window, comm=comm._mpi)
    model.fit(my_rows(X, comm), times=pd.Series(my_rows(times, comm)))
    labels = brute_apart(X, 1, 3, times=TIMES, window=MINUTE)
    assert np.array_equal(comm.concatenate(model.labels_), labels)
    table, rows = model.clusters_, pd.Series(times)[labels >= 0].groupby(labels[labels >= 0])
    for found, expected in (table.first_time, rows.min()), (table.last_time, rows.max()):
        assert pd.Series(found).equals(expected)
    assert list(pickle.loads(pickle.dumps(model)).clusters_.last_time) == list(table.last_time)


def test_several_eps(comm):
    model = DBSCAN([0.3, 0.1, 2], comm=comm._mpi).fit(my_rows(X, comm))
    for row, eps in enumerate(model.sweep_.eps):
        labels = brute_apart(X, eps, 5)
        assert np.array_equal(comm.concatenate(model.sweep_.labels[row]), labels)
        assert model.sweep_.noise[row] == (labels < 0).sum()
    assert np.array_equal(model.predict(my_rows(X, comm)), model.sweep_.labels[0])
    assert not hasattr(model.set_params(eps=1).fit(my_rows(X, comm)), "sweep_")


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"groups": [*NAMES[:-1], None]}, "Row 499 .* no group"),
        ({"groups": pd.array([*NAMES[:-1], pd.NA], "string")}, "Row 499 .* no group"),
        ({"groups": np.r_[FRAMES[:-1], np.nan]}, "Row 499 .* no group"),
        ({"groups": [*NAMES[:-1], 3]}, "or all text"),
        ({"groups": np.r_[FRAMES[:-1], 0.5]}, "A group is 0.5"),
        ({"groups": [*NAMES[:-1], "x" * 2000]}, "2,000 bytes"),
        ({"groups": np.zeros((500, 2))}, "groups has shape"),
        ({"times": np.r_[TIMES[:-1], np.datetime64("NaT", "ns")]}, "Row 499 .* missing"),
        ({"times": np.r_[TIMES[:-1].astype("M8[s]"), np.datetime64("9999")]}, "Row 499 .* 2261"),
        ({"times": NAMES}, "times must be numbers"),
    ],
)
def test_mistakes(comm, given, words):
    model = DBSCAN(time_eps=1 if "times" in given else None, comm=comm._mpi)
    with pytest.raises(UserError, match=words):
        model.fit(my_rows(X, comm), **{name: my_rows(each, comm) for name, each in given.items()})


@pytest.mark.parametrize("name", ["X", "sample_weight", "groups", "times"])
def test_what_lies_under_a_mask_is_never_clustered(name):
    given = {"X": X, "sample_weight": np.ones(500), "groups": FRAMES, "times": TIMES}
    plain = DBSCAN(time_eps=60).fit_predict(**given)
    given[name] = np.ma.array(given[name], mask=False)  # as netCDF4 gives any variable
    assert np.array_equal(DBSCAN(time_eps=60).fit_predict(**given), plain)
    given[name][7] = np.ma.masked
    with pytest.raises(UserError, match=f"Row 7 .* of {name} is masked"):
        DBSCAN(time_eps=60).fit(**given)


def test_a_window_of_a_thousand_years_holds_all_times():
    model = DBSCAN(time_eps=timedelta(days=365_000))
    assert np.array_equal(model.fit_predict(X, times=TIMES), DBSCAN().fit_predict(X))
