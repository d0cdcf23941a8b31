"""Groups, times and several eps, from each format to each output, against all pairs."""

import json
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from apart import brute_apart, each_alone
from commands import blobs
from jobs import job, refused_at_once
from reference import brute_hdbscan, reduced_distances
from sources import save

from mpi_cluster import read_result
from mpi_cluster.errors import UserError
from mpi_cluster.storage.result import open_result

ROWS = 600
RNG = np.random.default_rng(20)
POINTS = blobs(ROWS).round(4)
NAMES = np.array(["NA", "zoë", "=1+1", "a much longer name"])[RNG.integers(4, size=ROWS)]
FRAMES = RNG.choice([-3, 7, 2**62 + 1, 2**62 + 2], ROWS)
# Many pairs are a nanosecond inside the window, or outside it.
TIMES = np.datetime64("2024-03-30T22", "ns") + RNG.integers(5, size=ROWS).astype("m8[h]")
TIMES += RNG.integers(3, size=ROWS).astype("m8[ns]")
HOUR, FIT = np.timedelta64(1, "h"), "--eps 1 --min-samples 3"


def write(comm, path, **columns):
    if comm.rank == 0:
        write_alone(path, **columns)
    comm.total(0)  # the others wait


def write_alone(path, **columns):
    frame = pd.DataFrame({"a": POINTS[:, 0], "b": POINTS[:, 1], **columns})
    if path == "in.csv":
        frame.to_csv(path, index=False)
    elif path == "in.parquet":
        frame.to_parquet(path, row_group_size=70)
    elif path == "store.h5":
        frame.to_hdf(path, key="df", format="table")
    else:
        plain = {name: np.asarray(frame[name]) for name in frame}
        plain |= {n: np.char.encode(c.astype(str)) for n, c in plain.items() if c.dtype == object}
        if path == "in.npy":
            np.save(path, np.rec.fromarrays(plain.values(), names=list(plain)))
        elif path == "fields.h5":
            save(path, table=np.rec.fromarrays(plain.values(), names=list(plain)))
        else:
            texts = {n: c.astype(object) for n, c in plain.items() if c.dtype.kind == "S"}
            save(path, **plain | texts)


@pytest.mark.parametrize(("path", "io"), [("in.csv", "root"), ("in.parquet", "all")])
@pytest.mark.parametrize("common", ["short", "long " * 100], ids=["few long", "all long"])
def test_one_long_name_does_not_widen_the_others(comm, shared_folder, path, io, common):
    groups = np.array([f"{common}{row % 150}" for row in range(ROWS)], object)
    groups[-3:] = "zoë" * 250
    write(comm, path, who=groups)
    outputs = "-o out.h5 --table out.csv 'output.statistics={who: [mode, at_peak]}'"
    job(f"{path} {outputs} --eps 1 --min-samples 1 --group who parallel.io={io}", comm)
    labels = brute_apart(POINTS, 1, 1, groups)
    expected = list(groups[np.unique(labels, return_index=True)[1]])
    result = read_result("out.h5")
    assert np.array_equal(result.labels, labels)
    assert list(result.groups.name) == sorted(set(groups))
    assert list(result.clusters.group) == list(pd.read_csv("out.csv")["group"]) == expected
    assert list(result.statistics["who_mode"]) == list(result.statistics["who_at_peak"]) == expected
    with open_result("out.h5") as lazy:
        assert list(lazy.clusters.group[-5:]) == expected[-5:] and not len(lazy.groups.name[:0])
    with h5py.File("out.h5") as file:
        assert file.attrs["format_version"] == (3 if common == "short" else 2)
        stored = file["clusters/group"].nbytes + len(file.get("texts/clusters/group", ()))
    assert stored < 3 * len("".join(expected).encode())


@pytest.mark.filterwarnings("ignore:serializing objects")
@pytest.mark.parametrize(
    ("path", "zone"),
    [
        ("in.csv", "+05:30"),
        ("in.parquet", "Europe/Berlin"),
        ("store.h5", "Europe/Berlin"),
        ("in.npy", "UTC"),
        ("fields.h5", "-03:00"),
        ("columns.h5", None),
    ],
)
@pytest.mark.parametrize(
    ("groups", "io"), [(NAMES, "root"), (FRAMES, "all")], ids=["text", "whole"]
)
def test_groups_and_times_of_each_format(comm, shared_folder, path, zone, groups, io):
    times = pd.DatetimeIndex(TIMES, tz="UTC").tz_convert(zone)
    stored = times if path in ("in.parquet", "store.h5") else [t.isoformat() for t in times]
    write(comm, path, who=groups, when=stored)
    roles = f"--group who --time when --time-eps 1 h parallel.io={io}"
    job(f"{path} -o out.h5 --table out.parquet {FIT} {roles}", comm)
    result, labels = read_result("out.h5"), brute_apart(POINTS, 1, 3, groups, TIMES, HOUR)
    assert np.array_equal(result.labels, labels) and result.count > 20
    rows = pd.DataFrame({"group": groups, "time": times})[labels >= 0].groupby(labels[labels >= 0])
    table = pd.read_parquet("out.parquet")
    assert list(table["group"]) == list(rows["group"].first()) == list(result.clusters.group)
    for name, expected in ("first_time", rows["time"].min()), ("last_time", rows["time"].max()):
        assert [t.isoformat() for t in table[name]] == [t.isoformat() for t in expected]
        assert np.array_equal(getattr(result.clusters, name), expected.to_numpy("M8[ns]"))
    assert (result.time_zone, result.column_names) == (zone, ["a", "b"])
    names, numbers, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    assert np.array_equal(result.groups.name, names) and np.array_equal(result.groups.size, sizes)
    assert np.array_equal(result.groups.of_row, numbers)
    assert np.array_equal(result.groups.noise, np.bincount(numbers[labels < 0]))
    assert list(result.groups.clusters) == [(table["group"] == name).sum() for name in names]


@pytest.mark.parametrize("path", ["in.csv", "in.parquet", "columns.h5"])
def test_rows_with_no_group_or_time_are_missing(comm, shared_folder, path):
    names, times = NAMES.astype(object), RNG.integers(9, size=ROWS).astype(float)
    names[[5, 599]], times[[300, 599]] = "", np.nan
    names[POINTS[:, 0] <= 5] = "only in rows that are left out"
    write(comm, path, who=names, t=times)
    line = f"{path} -o out.h5 {FIT} --group who --time t --time-eps 2 --where 'a > 5'"
    kept = (POINTS[:, 0] > 5) & (names != "") & np.isfinite(times)
    with pytest.raises(UserError, match=rf"Row {np.flatnonzero(~kept & (POINTS[:, 0] > 5))[0]} "):
        job(line, comm)
    job(f"{line} input.missing=skip", comm)
    result = read_result("out.h5")
    assert (result.labels[~kept] == -2).all() and len(result.groups.name) == 4
    expected = brute_apart(POINTS[kept], 1, 3, names[kept], times[kept], 2)
    assert np.array_equal(result.labels[kept], expected)


@pytest.mark.parametrize(
    ("cells", "names"),
    [
        (["10", "9", "9.0"], [9, 10]),
        (["7", "007", "7"], ["007", "7"]),
        (["1", "2", "X"], ["1", "2", "X"]),
        (["1", "2", "2.5"], None),
    ],
)
def test_groups_in_a_text_table_are_numbers_only_if_all_are(comm, shared_folder, cells, names):
    write(comm, "in.csv", g=[*cells[:2] * (ROWS // 2 - 1), *cells[1:]])
    line = f"in.csv -o out.h5 {FIT} --group G"
    if names is None:
        with pytest.raises(UserError, match=r"A group is 2\.5"):
            job(line, comm)
    else:
        job(line, comm)
        assert read_result("out.h5").groups.name.tolist() == names


def test_a_column_may_be_the_group_and_more(comm, shared_folder):
    frames = FRAMES % 5
    write(comm, "in.csv", frame=frames)
    more = "--where 'frame != 0' 'output.statistics={frame: [max]}'"
    job(f"in.csv -o out.h5 {FIT} --group frame {more}", comm)
    result, kept = read_result("out.h5"), frames != 0
    assert np.array_equal(result.labels[kept], brute_apart(POINTS[kept], 1, 3, frames[kept]))
    assert np.array_equal(result.clusters.group, result.statistics["frame_max"])


def test_hdbscan_by_file(comm, shared_folder):
    sizes = {"part2.npy": 130, "part3.npy": 0, "part4.npy": 2, "part10.npy": 100}
    files = np.repeat(list(sizes), list(sizes.values()))
    for name in sizes if comm.rank == 0 else []:
        np.save(name, POINTS[:232][files == name])
    fit = "--method hdbscan --min-samples 3 method.min_cluster_size=5"
    job(f"'part*.npy' -o out.h5 {fit} --group file", comm)

    def alone(rows):
        return brute_hdbscan(np.sqrt(reduced_distances(POINTS[rows], POINTS[rows])), 3, 5)[0]

    result = read_result("out.h5")
    assert np.array_equal(result.labels, each_alone(files, alone))
    clustered = result.labels >= 0
    assert np.array_equal(result.clusters.group[result.labels[clustered]], files[clustered])


@pytest.mark.parametrize("io", ["root", "all"])
def test_each_row_of_a_sweep_is_a_run_of_its_own(comm, shared_folder, io):
    write(comm, "columns.h5", g=FRAMES)
    fit = f"--min-samples 3 --group g --where 'a > 5' parallel.io={io}"
    summary = job(f"--eps 0.7 0.2 9 0.001 columns.h5 -o out.h5 {fit}", comm)
    result, kept = read_result("out.h5"), POINTS[:, 0] > 5
    sweep = result.sweep
    assert sweep.eps.tolist() == result.config["method"]["eps"] == [0.7, 0.2, 9, 0.001]
    for row, eps in enumerate(sweep.eps):
        labels = brute_apart(POINTS[kept], eps, 3, FRAMES[kept])
        sizes = np.bincount(labels[labels >= 0])
        assert np.array_equal(sweep.labels[row, kept], labels)
        counts = sweep.clusters[row], sweep.noise[row], sweep.largest[row]
        assert counts == (len(sizes), (labels < 0).sum(), sizes.max(initial=0))
        assert f"{counts[2]} ({counts[2] / kept.sum():.1%})" in summary
    assert (sweep.labels[:, ~kept] == -2).all() and np.array_equal(result.labels, sweep.labels[0])


def test_no_rows(comm, shared_folder):
    write(comm, "in.csv", who=NAMES, when=TIMES)
    roles = "--group who --time when --time-eps 5 --where 'a > 99'"
    job(f"in.csv -o out.h5 --table out.csv --eps 1 2 --min-samples 3 {roles}", comm)
    result = read_result("out.h5")
    assert result.sweep.labels.shape == (2, ROWS) and len(result.clusters.group) == 0


def test_tables_keep_zone_nanoseconds_and_text(folder):
    times = "2024-05-17T08:30:00.000000001+02:00", "2024-05-17T08:31:00+02:00"
    Path("in.csv").write_text("lat,lon,who,at\n" + "".join(f"52,13,=A1,{t}\n" for t in times))
    line = "in.csv --metric geographic --eps 9 --min-samples 2 --group who --time at --time-eps 60"
    for name in ("out.csv", "out.geojson"):
        job(f"{line} --table {name}")
    (place,) = json.loads(Path("out.geojson").read_text())["features"]
    told = [place["properties"][name] for name in ("group", "first_time", "last_time")]
    assert told == ["=A1", *times] and place["geometry"]["coordinates"] == pytest.approx([13, 52])
    row = pd.read_csv("out.csv").iloc[0]
    assert row["group"] == "'=A1" and pd.Timestamp(row["first_time"]).isoformat() == times[0]


def test_hdf5_categories_letters_and_dates(folder):
    names, codes = np.unique(np.char.encode(NAMES), return_inverse=True)
    letters = names[codes].view("S1").reshape(ROWS, -1)
    dates = TIMES.astype(h5py.opaque_dtype(TIMES.dtype))
    save("in.h5", X=POINTS, obs__g__codes=codes, obs__g__categories=names, letters=letters, t=dates)
    with h5py.File("in.h5", "a") as file:
        file["obs/g"].attrs["encoding-type"] = "categorical"
    for group in ("obs/g", "letters"):
        job(f"in.h5 -o out.h5 --overwrite {FIT} --group {group} --time t --time-eps 3600")
        result = read_result("out.h5")
        assert np.array_equal(result.labels, brute_apart(POINTS, 1, 3, NAMES, TIMES, HOUR))
        assert list(result.groups.name) == sorted(set(NAMES))


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ("--group who --method curd", "Method curd takes no groups"),
        ("--time t --method hdbscan", "Method hdbscan takes no time"),
        ("--time t", "time_eps is needed"),
        ("--time-eps 5", "time_eps needs a time"),
        ("--time t --time-eps 5min", "t holds plain numbers"),
        ("--time who --time-eps 5", "does not hold numbers or dates"),
        ("--group whom", "Did you mean who?"),
    ],
)
def test_mistakes(folder, more, words):
    Path("in.csv").write_text("x,y,who,t\n1,2,ann,3\n")
    assert words in refused_at_once(f"in.csv -o out.h5 {more}")


@pytest.mark.parametrize("path", ["in.csv", "in.parquet", "commented.csv"])
def test_long_whole_numbers_stay_exact_beside_gaps(comm, shared_folder, path):
    groups, times = pd.array(FRAMES), pd.array(TIMES.view(np.int64))
    groups[3], times[400] = pd.NA, pd.NA
    write(comm, path.replace("commented", "in"), g=groups, t=times)
    if path == "commented.csv" and comm.rank == 0:  # which is read row by row
        Path(path).write_text(Path("in.csv").read_text().replace("\n", "\n# a remark\n", 2))
    job(f"{path} -o out.h5 {FIT} --group g --time t --time-eps 3.6e12 input.missing=skip", comm)
    kept = ~(groups.isna() | times.isna())
    expected = brute_apart(POINTS[kept], 1, 3, FRAMES[kept], TIMES[kept], HOUR)
    assert np.array_equal(read_result("out.h5").labels[kept], expected)


def test_conditions_and_statistics_on_dates_as_a_spreadsheet_saves_them(folder):
    days = "3/4/2024 8:00", "3/4/2024 9:00", "3/5/2024 8:00"
    Path("in.csv").write_text("x;y;t\n" + "".join(f"1,5;2;{day} +0200\n" for day in days))
    line = "in.csv --table out.csv --eps 1 --min-samples 1 --where 't > 2024-03-04T08:30'"
    line += " output.statistics.t=min"
    assert "ambiguous" in refused_at_once(line)
    job(f"{line} input.date_order=mdy")
    assert Path("out.csv").read_text().endswith(",2024-03-04 09:00:00+0200\n")


def test_the_parts_of_a_folder_as_groups(comm, shared_folder):
    if comm.rank == 0:
        frame = pd.DataFrame({"x": POINTS[:, 0], "y": POINTS[:, 1], "site": np.sort(FRAMES % 3)})
        frame.to_parquet("parts", partition_cols="site", basename_template="{i}.parquet")
    comm.total(0)
    expected = brute_apart(POINTS, 1, 3, np.sort(FRAMES % 3))
    for group, last in ("site", 2), ("file", "site=2/0.parquet"):
        job(f"parts -o out.h5 --overwrite {FIT} --group {group} parallel.io=all", comm)
        result = read_result("out.h5")
        assert np.array_equal(result.labels, expected) and result.clusters.group[-1] == last


def test_flight_lines_and_gps_time(folder):
    import laspy

    scan = laspy.create(point_format=3)
    scan.x, scan.y, scan.z = *POINTS.T, np.zeros(ROWS)
    scan.point_source_id, scan.gps_time = FRAMES % 3, 3e8 + RNG.random(ROWS)
    scan.write("in.las")
    job(f"in.las -o out.h5 {FIT} --group point_source_id --time gps_time --time-eps 0.3")
    expected = brute_apart(np.c_[scan.x, scan.y], 1, 3, FRAMES % 3, scan.gps_time, 0.3)
    result = read_result("out.h5")
    assert np.array_equal(result.labels, expected)
    assert result.clusters.last_time[0] == scan.gps_time[expected == 0].max()


def test_names_in_another_encoding_are_not_merged(folder):
    Path("in.csv").write_text("x,y,who\n1,2,Zoë\n1,2,Zoé\n", "cp1252")
    with pytest.raises(UserError, match="--encoding"):
        job(f"in.csv -o out.h5 {FIT} --group who")
    job(f"in.csv -o out.h5 {FIT} --group who --encoding cp1252")
    assert read_result("out.h5").groups.name.tolist() == ["Zoé", "Zoë"]


@pytest.mark.parametrize("day", ["2024-03-{}T", "{}.03.2024 "])
def test_a_condition_reads_each_date_by_its_own_clock(tmp_path, monkeypatch, day):
    monkeypatch.chdir(tmp_path)
    dates = [(30, "08:00+01:00"), (31, "07:59+02:00"), (31, "08:00+02:00")]  # summer time begins
    Path("in.csv").write_text("x,y,t\n" + "".join(f"0,0,{day.format(d)}{t}\n" for d, t in dates))
    line = "in.csv -o out.h5 --overwrite --eps 1 --min-samples 1 --time t --time-eps 1"
    for moment in ("2024-03-31T08:00", "2024-03-31T06:00Z"):
        job(f"{line} --where 't >= {moment}'")
        result = read_result("out.h5")
        assert (result.labels.tolist(), result.time_zone) == ([-2, -2, 0], "+01:00")
        assert result.clusters.first_time[0] == np.datetime64("2024-03-31T06:00")
