"""Times that are counted in a unit or lie in two columns, and parts whose units disagree."""

import numpy as np
import pandas as pd
import pytest
from jobs import job, labels_of, on_rank_0, refused_at_once
from sources import annotate, save

from mpi_cluster import DBSCAN
from mpi_cluster.errors import UserError
from mpi_cluster.tables.time_units import TimeUnit

FIT = "--columns x y --eps 1 --min-samples 2"


def write_days():
    """Three fixes on each of two days, counted from that day."""
    xarray = pytest.importorskip("xarray")
    for day, unit in [(1, "minutes"), (3, "hours")]:
        times = pd.date_range(f"2024-05-0{day}", periods=3, freq="h" if day == 3 else "20min")
        columns = {"x": np.zeros(3), "y": np.zeros(3), "time": times}
        frame = xarray.Dataset({name: ("fix", values) for name, values in columns.items()})
        frame.to_netcdf(f"{day}.nc", encoding={"time": {"units": f"{unit} since 2024-05-0{day}"}})


def test_each_file_counts_its_times_in_its_own_unit(comm, shared_folder):
    on_rank_0(comm, write_days)
    both = f"1.nc 3.nc {FIT} --time time"
    assert labels_of(f"{both} --time-eps 1h --table t.csv", comm) == [0, 0, 0, 1, 1, 1]
    assert pd.read_csv("t.csv").last_time.tolist() == ["2024-05-01 00:40:00", "2024-05-03 02:00:00"]
    later = labels_of(f"{both} --time-eps 1h --where 'time > 2024-05-03'", comm)
    assert later == [-2, -2, -2, -2, 0, 0]
    assert labels_of(f"1.nc 3.nc {FIT} --group time", comm) == [-1] * 6


def test_a_bare_number_is_in_the_unit_that_the_files_share(folder):
    write_days()
    assert labels_of(f"1.nc {FIT} --time time --time-eps 20") == [0, 0, 0]
    assert labels_of(f"1.nc {FIT} --time time --time-eps 19.9") == [-1, -1, -1]
    assert labels_of(f"1.nc {FIT} --where 'time > 0'") == [-2, 0, 0]
    job(f"1.nc {FIT} --table t.csv 'output.statistics={{time: [mean]}}'")
    assert pd.read_csv("t.csv").time_mean.tolist() == [20]
    assert "needs its own" in refused_at_once(f"1.nc 3.nc {FIT} --time time --time-eps 9 -o a.h5")
    for keys in [f"{FIT} --where 'time > 0'", "--columns x time"]:
        assert "differ in the unit of time" in refused_at_once(f"1.nc 3.nc {keys} -o a.h5")


@pytest.mark.parametrize("calendar", ["standard", "proleptic_gregorian"])
@pytest.mark.parametrize(
    ("unit", "count"),
    [
        ("days since 1970-01-01", 19_000 + 1 / 48),
        ("Hours since 1-1-1 00:00:0.0", 17_700_000),
        ("days since 1500-03-01", 190_000.25),
        ("seconds since 1992-10-08 15:15:42.5 -06:00", -7),
        ("min since 2024-05-01T08:30:00Z", np.float32(1.5)),
        ("milliseconds since 2000-01-01 12:00:00 +05:30", np.uint32(4e9)),
    ],
)
def test_counted_times_are_those_of_cftime(unit, count, calendar):
    cftime = pytest.importorskip("cftime")
    expected = np.datetime64(cftime.num2date(count, unit, calendar).isoformat())
    stated = unit if calendar == "standard" else f"{unit} ({calendar})"
    assert TimeUnit.of(stated).dates(np.array([count])) == expected


@pytest.mark.parametrize("unit", ["months since 2000-1-1", "days since 2000-1-1 (noleap)", "days"])
def test_other_units_are_no_dates(unit):
    assert TimeUnit.of(unit) is None


@pytest.mark.parametrize("unit", ["nanoseconds since 2024-05-01", "days since 2024-05-01"])
def test_xarray_s_mark_of_no_time_is_missing(unit):
    assert np.isnat(TimeUnit.of(unit).dates(np.array([-(2**63), 1]))).tolist() == [True, False]


@pytest.mark.parametrize(
    ("one", "other", "agree"),
    [("m", "km", False), ("mm", "Mm", False), ("m", "Meters", True), ("m", "", True)],
)
def test_parts_must_agree_on_their_units(folder, one, other, agree):
    for path, unit in [("1.h5", one), ("2.h5", other)]:
        annotate(save(path, x=[0.0], y=[0.0]), "y", units=unit)
    if agree:
        assert labels_of(f"1.h5 2.h5 {FIT}") == [0, 0]
    else:
        assert f"unit of y: {one} in" in refused_at_once(f"1.h5 2.h5 {FIT} -o a.h5")


STAMPS = pd.to_datetime(
    [
        "2024-05-17 08:00",
        "2024-05-17 08:20",
        "2024-05-17 20:10",
        "2024-05-17 23:50",
        "2024-05-18 0:10",
    ]
)


def write_apart(path, day, clock):
    frame = pd.DataFrame({"x": 0.0, "y": 0.0, "day": day, "clock": clock})
    if path == "in.h5":
        texts = {name: np.array(frame[name], "S") for name in ("day", "clock")}
        save(path, x=frame.x, y=frame.y, **texts)
    else:
        frame.to_csv(path, index=False) if path == "in.csv" else frame.to_parquet(path)


@pytest.mark.parametrize(
    ("path", "day", "clock"),
    [
        ("in.csv", "%Y-%m-%d", "%H:%M:%S"),
        ("in.csv", "%m/%d/%Y", "%I:%M %p"),
        ("in.csv", "%Y%m%d", "%H%M%S"),
        ("in.h5", "%d.%m.%Y", "%H:%M"),
        ("in.parquet", STAMPS.date, STAMPS.time),
        ("in.parquet", STAMPS.normalize(), "%H:%M"),
        ("in.parquet", STAMPS.strftime("%Y%m%d").astype(int), "%H:%M"),
    ],
)
def test_a_day_and_a_clock_make_a_time(comm, shared_folder, path, day, clock):
    columns = (STAMPS.strftime(it) if isinstance(it, str) else it for it in (day, clock))
    on_rank_0(comm, write_apart, path, *columns)
    line = f"{path} {FIT} --time day clock --time-eps 30min --table t.csv"
    assert labels_of(line, comm) == [0, 0, -1, 1, 1]
    assert pd.to_datetime(pd.read_csv("t.csv").last_time).tolist() == [STAMPS[1], STAMPS[4]]


def test_faults_of_a_day_or_a_clock(folder):
    line, clocks = f"in.csv {FIT} --time-eps 30min --time", ["8:00", "8:20", "", "9:00", "9:00"]
    write_apart("in.csv", STAMPS.date, clocks)
    assert labels_of(f"{line} day clock input.missing=skip") == [0, 0, -2, -1, -1]
    for columns, words in [
        ("day clock", "Row 2 .* of clock .* line 4"),
        ("clock day", "Name the column of days too"),
        ("day x", "not a time of day"),
        ("day clock x", "a list of two"),
    ]:
        with pytest.raises(UserError, match=words):
            labels_of(f"{line} {columns}")
    write_apart("in.csv", STAMPS, STAMPS.time)
    with pytest.raises(UserError, match="give it alone"):
        labels_of(f"{line} day clock")


def test_bare_days_are_too_coarse_for_a_short_window(comm, shared_folder):
    on_rank_0(comm, write_apart, "in.csv", STAMPS.date, STAMPS.time)
    assert labels_of(f"in.csv {FIT} --time day --time-eps 1d", comm) == [0] * 5
    with pytest.raises(UserError, match=r"time: \[day, clock\]"):
        labels_of(f"in.csv {FIT} --time day --time-eps 30min", comm)
    with pytest.raises(UserError, match="no time of day"):
        DBSCAN(time_eps="1 h").fit(np.zeros((5, 2)), times=STAMPS.normalize())
