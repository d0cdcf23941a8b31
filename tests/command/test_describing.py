"""Shapes, outlines, tracks and statistics of text, from file to file."""

import errno
import re
from pathlib import Path

import geopandas
import h5py
import laspy
import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely
from jobs import job, on_rank_0, refused_at_once

from mpi_cluster import DBSCAN, read_result
from mpi_cluster.command import exports
from mpi_cluster.errors import UserError
from mpi_cluster.points.space import EARTH_RADIUS
from mpi_cluster.report import main as report

KEYS = "-o out.h5 --eps 1 --min-samples 1"


def blobs(seed=0):
    """With a cluster of one point, and one on a line."""
    rng = np.random.default_rng(seed)
    clouds = rng.normal(0, 0.3, (200, 2)) + rng.integers(3, size=(200, 1)) * [5, 3]
    return np.vstack([[[-9, -9], [-5, 0], [-5, 0.5], [-5, 1]], clouds]).round(2)


def hulls_of(points, labels):
    return [shapely.MultiPoint(points[labels == n]).convex_hull for n in range(labels.max() + 1)]


def write_scan(points):
    header = laspy.LasHeader(point_format=6, version="1.4")
    header.add_crs(pyproj.CRS("EPSG:25832"))
    header.offsets = [5e5, 5e6, 0]
    scan = laspy.LasData(header)
    scan.x, scan.y, scan.z = *points.T, np.zeros(len(points))
    scan.write("scan.las")


@pytest.mark.parametrize("columns", ["x y z", "y x", "x z"])
def test_outlines_keep_the_coordinate_system(comm, shared_folder, monkeypatch, columns):
    monkeypatch.setattr(exports, "TABLE_VALUES", 40)  # in several pieces
    on_rank_0(comm, write_scan, blobs() + np.array([5e5, 5e6]))
    job(f"scan.las {KEYS} --columns {columns} output.shape=true output.outlines=o.parquet", comm)
    result, scan = read_result("out.h5"), laspy.read("scan.las")
    outlines, on_map = geopandas.read_parquet("o.parquet"), columns != "x z"
    assert outlines.crs == (pyproj.CRS("EPSG:25832") if on_map else None)
    hulls = hulls_of(np.c_[scan.x, scan.y if on_map else scan.z], result.labels)
    assert shapely.equals(outlines.geometry.values, hulls).all()
    assert outlines["size"].tolist() == result.clusters.size.tolist()
    np.testing.assert_allclose(outlines["area"], shapely.area(hulls))


@pytest.mark.parametrize("name", ["o.geojson", "o.parquet"])
def test_outlines_are_cut_at_the_date_line(comm, shared_folder, name):
    places = blobs()[:, ::-1] / 100 + [179.997, 60]
    places[1:4, 1] += [0, 0.001, 0.002]
    frame = pd.DataFrame({"lon": (places[:, 0] + 180) % 360 - 180, "lat": places[:, 1]})
    on_rank_0(comm, frame.to_csv, "in.csv", index=False)
    job(
        f"in.csv -o out.h5 --metric geographic --eps 700 --min-samples 1 output.outlines={name}",
        comm,
    )
    read = geopandas.read_file if name == "o.geojson" else geopandas.read_parquet
    outlines, labels = read(name), read_result("out.h5").labels
    assert outlines.crs.is_geographic and outlines.is_valid.all()
    assert {"Point", "MultiLineString", "MultiPolygon", "Polygon"} == set(outlines.geom_type)
    assert np.abs(outlines.total_bounds[::2]).max() == 180
    eastward = shapely.transform(outlines.geometry.values, lambda xy: xy % [360, 360])
    assert (
        shapely.hausdorff_distance(shapely.convex_hull(eastward), hulls_of(places, labels)).max()
        < 1e-9
    )


@pytest.mark.parametrize(("metric", "unit"), [("geographic", 1), ("haversine", np.pi / 180)])
def test_an_outline_round_a_pole_holds_it(comm, shared_folder, metric, unit):
    """A ring in each hemisphere; a fan that only touches the pole; and a cluster far from both."""
    rng = np.random.default_rng(0)
    ring = np.c_[rng.uniform(80, 81, 200), np.linspace(-180, 179, 200)]
    fan = np.r_[[[90, -120]], np.c_[rng.uniform(88, 90, 99), rng.uniform(0, 100, 99)]]
    places = np.vstack([ring, ring * [-1, 1], fan, rng.random((20, 2))])
    on_rank_0(comm, np.save, "in.npy", places * unit)
    keys = f"--metric {metric} --eps {300_000 if unit == 1 else 0.047} --min-samples 1"
    job(f"in.npy -o out.h5 {keys} output.shape=true output.outlines=o.parquet", comm)
    outlines, labels = geopandas.read_parquet("o.parquet"), read_result("out.h5").labels
    assert len(outlines) == 4 and outlines.is_valid.all() and outlines.exterior.is_ccw.all()
    members = shapely.points(places[:, ::-1])
    assert shapely.distance(outlines.geometry.values[labels], members).max() < 1e-9
    assert outlines.bounds.values[:2].round().tolist() == [
        [-180, 80, 180, 90],
        [-180, -90, 180, -80],
    ]
    equal_area = outlines.segmentize(0.1).to_crs(f"+proj=cea +R={EARTH_RADIUS}").area
    scale = 1 if unit == 1 else EARTH_RADIUS**2
    np.testing.assert_allclose(equal_area, outlines["area"] * scale, 0.02)


def test_tracks_follow_numbered_names_in_their_order(comm, shared_folder):
    names = [f"frame{n}" for n in (1, 2, 9, 9.25, 9.5, 10, 11, 100)]
    frame = pd.DataFrame({"x": np.arange(8.0), "frame": names})
    on_rank_0(comm, frame.to_parquet, "in.parquet")
    job(f"in.parquet {KEYS} --columns x --group frame output.tracks=true", comm)
    model = DBSCAN(1, min_samples=1).fit(frame[["x"]], groups=names)
    for clusters in read_result("out.h5").clusters, model.clusters_:
        following = dict(zip(clusters.group, clusters.group[clusters.next], strict=True))
        assert [following[name] for name in names[:-1]] == names[1:] and not clusters.track.any()


def test_the_table_the_result_and_the_estimator_agree(comm, shared_folder):
    frame = pd.DataFrame(blobs(), columns=["row", "col"]).assign(t=np.arange(204) * 0.5)
    frame["frame"] = np.arange(204) % 4
    on_rank_0(comm, frame.to_csv, "in.csv", index=False)
    job(
        f"in.csv {KEYS} --table table.parquet --columns row col --group frame --time t "
        "--time-eps 500 --where 't > 2' 'input.scale=[1, 2]' output.shape=true output.tracks=true",
        comm,
    )
    kept, table = frame[frame.t > 2], pd.read_parquet("table.parquet")
    model = DBSCAN(1, min_samples=1, time_eps=500, scale=[1, 2])
    fitted = model.fit(kept[["row", "col"]], groups=kept.frame, times=kept.t).clusters_
    stored = read_result("out.h5").clusters
    for name in ("radius", "area", "length", "width", "heading", "duration", "next", "track"):
        assert (
            table[name].tolist() == getattr(stored, name).tolist() == getattr(fitted, name).tolist()
        )
    assert table.peak_row.tolist() == kept.index[fitted.peak_row].tolist()
    np.testing.assert_array_equal(
        table[["peak_row_", "peak_col"]], frame.values[table.peak_row, :2]
    )
    assert table.track.value_counts().head(3).tolist() == [4, 4, 4]


def test_tracks_follow_identifiers_wherever_they_go(comm, shared_folder):
    rows = ["frame,id,x", *(f"0,{n},{n // 3 * 9}" for n in range(5))]
    rows += [f"1,{n},50" for n in range(5)] + ["2,4,0", "2,7,50"]
    on_rank_0(comm, Path("in.csv").write_text, "\n".join(rows))
    line = "in.csv --columns x --group frame --eps 1 --min-samples 1 --table t.csv --overwrite"
    for keys, following, tracks in [
        ("output.tracks=true output.members=id", [2, 2, 3, -1, -1], [0, 1, 0, 0, 2]),
        ("output.tracks=true", [-1, -1, 4, -1, -1], [0, 1, 2, 3, 2]),
        ("output.tracks=45", [-1, 2, 4, -1, -1], [0, 1, 1, 2, 1]),
    ]:
        job(f"{line} {keys}", comm)
        table = pd.read_csv("t.csv")
        comm.total(0)
        assert (table.next.tolist(), table.track.tolist()) == (following, tracks)


@pytest.mark.parametrize("stem", ["car", "é" * 40])
def test_identifiers_may_be_text(comm, shared_folder, stem):
    rows = ["frame,id,x", *(f"0,{stem}{n},{n // 3 * 9}" for n in range(5))]
    rows += [f"1,{stem}{n},50" for n in range(5)] + [f"2,{stem}4,0", f"2,{stem}7,50", "2,,99"]
    on_rank_0(comm, Path("in.csv").write_text, "\n".join(rows), "utf-8")
    line = "in.csv --columns x --group frame --eps 1 --min-samples 1 -o r.h5 output.members=id"
    with pytest.raises(UserError, match=r"Row 12 .* has no id"):
        job(line, comm)
    job(f"{line} output.tracks=true --where 'x < 99'", comm)
    result = read_result("r.h5")
    assert result.clusters.next.tolist() == [2, 2, 3, -1, -1]
    assert result.members.ids.tolist() == [row.split(",")[1] for row in rows[1:-1]]


def write_notes(frame, name):
    if name == "in.h5":
        with h5py.File(name, "w") as file:
            for column, values in frame.fillna({"kind": "", "text": ""}).items():
                file[column] = values.to_numpy(object if values.dtype.kind == "O" else None)
    elif name == "in.csv":
        frame.to_csv(name, index=False)
    else:
        frame.astype({"kind": "category"}).to_parquet(name, row_group_size=50)


@pytest.mark.parametrize(
    ("name", "io"), [("in.csv", "root"), ("in.parquet", "all"), ("in.h5", "all")]
)
def test_statistics_of_text(comm, shared_folder, name, io):
    rng, frame = np.random.default_rng(1), pd.DataFrame(blobs(), columns=["x", "y"])
    frame["kind"] = [None, "b", "a", None, *rng.choice(["Adélie", "Gentoo", "=1+1"], 200)]
    frame["text"] = [None, *(f'row {n}, "so"\n' + "é" * 8 * n for n in range(1, 204))]
    frame["count"] = rng.integers(4, size=204)
    on_rank_0(comm, write_notes, frame, name)
    wanted = "{kind: [mode, at_peak], text: at_peak, count: [at_peak, mode, sum]}"
    summary = job(
        f"{name} {KEYS} --columns x y --table t.parquet --where 'y != 3.0' parallel.io={io} "
        f"output.shape=true 'output.statistics={wanted}'",
        comm,
    )
    result, table = read_result("out.h5"), pd.read_parquet("t.parquet")
    clusters = frame[result.labels >= 0].groupby(result.labels[result.labels >= 0])
    for column in ("kind", "count"):
        commonest = [[*each.mode(), ""][0] for _, each in clusters[column]]
        assert table[f"{column}_mode"].tolist() == commonest
    for column in ("kind", "text", "count"):
        cells = frame[column].fillna("")[table.peak_row].tolist()
        assert table[f"{column}_at_peak"].tolist() == cells
        assert result.statistics[f"{column}_at_peak"].tolist() == cells
    assert comm.rank or "2 rows with no kind" in summary


def test_many_coordinates_stay_in_the_result_and_the_report_names_the_telling_ones(folder):
    rng = np.random.default_rng(2)
    frame = pd.DataFrame(rng.normal(0, 0.1, (300, 30))).add_prefix("gene")
    frame.loc[:99, "gene7"] += 5
    frame.loc[200:, "gene21"] -= 5
    frame.assign(name="<b>").to_csv("in.csv", index=False)
    keys = "output.shape=true 'output.statistics={name: mode}' --overwrite"
    job(f"in.csv {KEYS} --table t.csv --columns {' '.join(frame)} {keys}")
    assert list(pd.read_csv("t.csv")) == ["cluster", "size", "radius", "peak_row", "name_mode"]
    assert read_result("out.h5").clusters.centroid.shape == (3, 30)
    job(f"in.csv {KEYS} --columns gene0 gene1 gene2 gene7 gene21 {keys}")
    assert report(["out.h5", "-o", "out.html"]) == 0
    page = Path("out.html").read_text()
    assert re.findall(r"<td>((?:high|low) \w+) ", page)[::2] == ["high gene7", "low gene21"]
    assert "gene21: centre" in page and "<td>&lt;b&gt;</td>" in page and "<th>radius" in page


def test_nothing_but_noise(comm, shared_folder):
    on_rank_0(comm, Path("in.csv").write_text, "lat,lon,g,s\n0,0,1,a\n5,5,2,b\n")
    job(
        "in.csv -o out.h5 --columns lat lon --group g --metric geographic --eps 1 --min-samples 2 "
        "output.shape=true output.tracks=true output.outlines=o.parquet "
        "'output.statistics={s: [mode, at_peak], g: [mode, at_peak]}'",
        comm,
    )
    assert {"area", "track", "s_mode", "g_at_peak"} < set(
        empty := geopandas.read_parquet("o.parquet")
    )
    assert len(empty) == len(read_result("out.h5").clusters.radius) == 0


@pytest.mark.parametrize(
    ("keys", "told"),
    [
        ("-o out.h5 output.outlines=o.shp", "End it in .parquet or .geojson"),
        ("-o out.h5 output.outlines=o.geojson", "needs metric geographic"),
        ("--table o.parquet output.outlines=o.parquet", "the same file"),
        ("--columns x output.outlines=o.parquet", "2 or 3 columns"),
        ("-o out.csv output.shape=true", "Set output.table"),
        ("-o out.h5 output.tracks=true", "Set input.group"),
        ("-o out.h5 output.tracks=true --group y --method hdbscan", "no eps"),
    ],
)
def test_refusals(folder, keys, told):
    (folder / "in.csv").write_text("x,y\n0,1\n0,2\n")
    assert told in refused_at_once(f"in.csv {keys}")


def test_a_fault_in_writing_names_its_file_and_leaves_nothing(comm, shared_folder, monkeypatch):
    """A full disk aborts all ranks, so several are tested with a refusal."""
    fault = UserError("o.parquet") if comm.size > 1 else OSError(errno.ENOSPC, "Full")

    def failing(draft, pieces, crs):
        next(pieces)
        raise fault

    monkeypatch.setattr(exports, "TABLE_VALUES", 8)
    monkeypatch.setattr("mpi_cluster.formats.outlines.write_geoparquet", failing)
    on_rank_0(comm, np.save, "in.npy", blobs())
    with pytest.raises(type(fault), match=r"o\.parquet"):
        job(f"in.npy {KEYS} output.outlines=o.parquet", comm)
    comm.total(0)
    assert [path.name for path in Path().iterdir()] == ["in.npy"]
