"""mpi-cluster predict, against the estimators and against plain references."""

import csv
import shutil
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from commands import blobs, error_of, finish, start
from jobs import job, on_rank_0, refused_at_once
from released import released
from scipy.spatial.distance import cdist

import mpi_cluster
from mpi_cluster import read_result
from mpi_cluster.errors import UserError
from mpi_cluster.reporting import write_report

pytestmark = pytest.mark.filterwarnings("ignore::mpi_cluster.errors.ClusteringWarning")

DENSE = {"eps": 0.4, "min_samples": 6}
TREE = {"min_cluster_size": 15, "min_samples": 5}
CASES = {  # the method, its estimator, the columns, and the keys of both
    "dbscan": ("dbscan", "DBSCAN", 2, DENSE | {"min_cluster_size": 12}),
    "automatic": ("dbscan", "DBSCAN", 3, {"eps": "auto", "min_samples": "auto"}),
    "levels": ("dbscan", "DBSCAN", 2, DENSE | {"eps": [0.3, 2], "periodic": 20}),
    "globe": ("dbscan", "DBSCAN", 2, DENSE | {"eps": 40_000, "metric": "geographic"}),
    "assigned": ("dbscan", "DBSCAN", 2, DENSE | {"noise": "assign"}),
    "af-dbscan": ("af-dbscan", "AFDBSCAN", 2, {}),
    "hdbscan": ("hdbscan", "HDBSCAN", 2, TREE | {"min_cluster_size": [15, 90]}),
    "directions": ("hdbscan", "HDBSCAN", 24, TREE | {"metric": "cosine"}),
    "peaks": ("peaks", "Peaks", 2, {}),
    "snn": ("snn", "SNN", 24, {}),
}


def old_and_new(dims, rows=900):
    """The new ones are more scattered, and miss some of the clusters."""
    points = blobs(2 * rows, dims)
    new = points[rows:] + np.random.default_rng(1).normal(0, 0.3, (rows, dims))
    return points[:rows], new[new[:, 0] < 24]


def write_csv(name, points, **others):
    columns = {f"c{axis}": column for axis, column in enumerate(points.T)} | others
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])


def fit(comm, name, method, keys, options=""):
    settings = " ".join(f"'method.{key}={value}'" for key, value in keys.items())
    job(f"{name} -o fit.h5 --overwrite --method {method} {settings} {options}", comm)


def predicted(line, comm=None, result="fit.h5"):
    job(f"{result} {line} -o new.h5 --overwrite", comm, predicting=True)
    labels = read_result("new.h5").labels
    if comm:
        comm.total(0)  # before a next job replaces it
    return labels


@pytest.mark.parametrize("case", CASES)
def test_it_gives_the_estimators_labels(comm, shared_folder, case):
    method, estimator, dims, keys = CASES[case]
    (old, new), scale = old_and_new(dims), None if case == "globe" else "standard"
    scale = [1, 1.5] if dims == 2 and scale else scale
    on_rank_0(comm, np.save, "old.npy", old)
    on_rank_0(comm, write_csv, "new.csv", new)
    fit(comm, "old.npy", method, keys, f"'input.scale={scale or 'null'}'")
    model = getattr(mpi_cluster, estimator)(scale=scale, **keys).fit(old)
    expected = model.predict(new)
    assert len(set(expected.tolist())) > 3
    columns = " ".join(f"c{axis}" for axis in range(dims))
    for io in ("root", "all")[: comm.size]:
        labels = predicted(f"new.csv parallel.io={io} --columns {columns}", comm)
        np.testing.assert_array_equal(labels, expected)


@pytest.mark.parametrize(
    ("method", "estimator", "dims", "keys"),
    [
        *(CASES[case] for case in ("dbscan", "assigned", "directions")),
        ("hdbscan", "HDBSCAN", 2, TREE | {"min_cluster_size": 200, "allow_single_cluster": True}),
        ("peaks", "Peaks", 2, {"neighbours": 12, "prominence": 1}),
        ("snn", "SNN", 24, {"neighbours": 10, "cohesion": 0.03}),
    ],
)
def test_each_row_meets_only_its_own_group(comm, shared_folder, method, estimator, dims, keys):
    old, new = old_and_new(dims)
    names, later = np.resize(["7", "8", "x"], len(old)), np.resize(["8", "7", "9"], len(new))
    on_rank_0(comm, write_csv, "old.csv", old, who=names)
    on_rank_0(comm, write_csv, "new.csv", new, who=later)
    columns = " ".join(f"c{axis}" for axis in range(dims))
    fit(comm, "old.csv", method, keys, f"--group who --columns {columns}")
    stored, labels = read_result("fit.h5"), predicted("new.csv", comm)
    for name in ("7", "8"):
        model = getattr(mpi_cluster, estimator)(**keys).fit(old[names == name])
        numbers = dict(zip(model.labels_, stored.labels[names == name], strict=True)) | {-1: -1}
        expected = [numbers[each] for each in model.predict(new[later == name])]
        assert labels[later == name].tolist() == expected and max(expected) >= 0
    assert set(labels[later == "9"].tolist()) == {-1}
    result = read_result("new.h5")
    assert "has no such group" in result.run.warnings[0]
    assert result.clusters.group.tolist() == stored.clusters.group.tolist()


def test_a_long_name_and_names_that_one_file_has_only_as_numbers(comm, shared_folder):
    names = ["L" * 1000, *map(str, range(200))]
    on_rank_0(comm, write_csv, "old.csv", np.zeros((201, 2)), who=names)
    fit(comm, "old.csv", "dbscan", {"eps": 1, "min_samples": 1}, "--group who")
    for later, labels in [([names[0], "7"], [0, 8]), (["7", "150"], [8, 151])]:
        on_rank_0(comm, write_csv, "new.csv", np.zeros((2, 2)), who=later)
        assert predicted("new.csv", comm).tolist() == labels
        assert read_result("new.h5").clusters.group.tolist() == names
    fit(comm, "new.csv", "dbscan", {"eps": 1, "min_samples": 1}, "--group who --where 'who == 7'")
    assert predicted("old.csv", comm).tolist() == [-1] * 8 + [0] + [-1] * 192


def lowest_in_reach(in_reach, labels):
    lowest = np.where(in_reach & (labels >= 0), labels, len(labels)).min(axis=1)
    return np.where(lowest < len(labels), lowest, -1)


def test_halos_take_what_they_would_link_with_each_groups_own_length(comm, shared_folder):
    old, new = old_and_new(2)
    groups, later = (np.arange(len(it)) % 3 // 2 for it in (old, new))
    for name, points, numbers in [("old.h5", old, groups), ("later.h5", new, later)]:
        on_rank_0(comm, write_datasets, name, points=points % 30, snap=numbers)
    fit(comm, "old.h5", "fof", {"periodic": 30, "linking": 0.3}, "--dataset points --group snap")
    gaps = np.abs(new[:, None] % 30 - old % 30)
    distances = np.linalg.norm(np.minimum(gaps, 30 - gaps), axis=2)
    lengths = 0.3 * 30 / np.sqrt(np.bincount(groups))[groups]
    in_reach = (distances <= lengths) & (later[:, None] == groups)
    expected = lowest_in_reach(in_reach, read_result("fit.h5").labels)
    assert min(expected[later == group].max() for group in (0, 1)) >= 0
    np.testing.assert_array_equal(predicted("later.h5", comm), expected)


def write_datasets(name, **datasets):
    with h5py.File(name, "w") as file:
        file.update(datasets)


def test_the_fits_dataset_is_read_where_there_is_one(folder):
    points = np.repeat([[0.0, 0], [9, 9]], 3, axis=0)
    cells = np.rec.fromarrays([points, -points], [("pca", "f8", 2), ("umap", "f8", 2)])
    write_datasets("old.h5", obsm=cells)
    write_datasets("same.h5", obsm=cells[::-1])
    write_datasets("other.h5", places=points[::5])
    job("old.h5 --dataset obsm/pca --eps 1 --min-samples 2 -o fit.h5")
    assert predicted("same.h5").tolist() == [1, 1, 1, 0, 0, 0]
    assert predicted("other.h5").tolist() == [0, 1]


def test_a_new_row_must_also_be_near_in_time(comm, shared_folder):
    (old, new), rng = old_and_new(2), np.random.default_rng(2)
    times, later = (rng.integers(0, 5000, len(it)) for it in (old, new))
    for name, points, seconds in [("old.csv", old, times), ("new.csv", new, later)]:
        on_rank_0(
            comm,
            write_csv,
            name,
            points,
            at=np.datetime64("2024-05-01T08") + seconds.astype("m8[s]"),
        )
    fit(comm, "old.csv", "dbscan", DENSE | {"eps": 0.8, "time_eps": "10 min"}, "--time at")
    stored = read_result("fit.h5")
    in_reach = (cdist(new, old) <= 0.8) & (np.abs(later[:, None] - times) <= 600) & stored.core
    np.testing.assert_array_equal(
        predicted("new.csv", comm), lowest_in_reach(in_reach, stored.labels)
    )


def test_weights_and_rows_left_out_count_as_they_did(comm, shared_folder):
    old, new = old_and_new(2)
    weights, new[3] = np.arange(len(old)) % 4, np.nan
    on_rank_0(comm, write_csv, "old.csv", old, w=weights)
    on_rank_0(comm, write_csv, "new.csv", new)
    fit(comm, "old.csv", "hdbscan", TREE, "input.weights=w --where 'w > 0' input.missing=skip")
    model = mpi_cluster.HDBSCAN(**TREE).fit(old[weights > 0], sample_weight=weights[weights > 0])
    expected = np.where(np.isnan(new[:, 0]), -2, model.predict(new))
    np.testing.assert_array_equal(predicted("new.csv", comm), expected)
    assert "took only rows with w > 0" in " ".join(read_result("new.h5").run.notes)


def test_columns_are_found_by_name_and_every_output_is_written(folder):
    Path("old.csv").write_text("lat,lon\n" + "52.5,13.4\n" * 3 + "48.1,11.6\n" * 3 + "0,0\n" * 3)
    job("old.csv --metric geographic --eps 100 --min-samples 3 -o fit.h5")
    new = {"lon": [11.6, 11.6001, 52.5], "price": [2, 4, 9], "lat": [48.1, 48.1, 13.4]}
    pq.write_table(pa.table(new), "new.parquet")
    outputs = "-o l.csv --table t.csv output.path=new.h5 'output.statistics={price: sum}'"
    summary = job(f"fit.h5 new.parquet {outputs} output.members=true", predicting=True)
    assert "The clusters are those of fit.h5" in summary
    assert np.loadtxt("l.csv", delimiter=",", skiprows=1)[:, 3].tolist() == [1, 1, -1]
    table = np.genfromtxt("t.csv", delimiter=",", names=True)
    assert (table["size"].tolist(), table["price_sum"].tolist()) == ([0, 2, 0], [0, 6, 0])
    np.testing.assert_allclose(table["centroid_lat"], [52.5, 48.1, 0])
    assert read_result("new.h5").members.offsets.tolist() == [0, 0, 2, 2]
    assert write_report(Path("new.h5"), Path("new.html")) == []
    Path("other.csv").write_text("x,y\n13.4,52.5\n")
    assert predicted("other.csv --columns x y").tolist() == [0]


@pytest.mark.parametrize("where", ["c0 < 99", "c0 > 0", "c0 > 99"])
def test_shapes_are_of_the_new_rows_and_a_cluster_with_none_is_a_point(comm, shared_folder, where):
    geopandas = pytest.importorskip("geopandas")
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    on_rank_0(comm, write_csv, "old.csv", np.array([[5.0, 1], [20, 2], [40, 3], [60, 4]]))
    new = np.vstack([[-9, 0], np.add(square, [20, 2]), np.add(2 * square, [60, 4])])
    on_rank_0(comm, write_csv, "new.csv", new)
    fit(comm, "old.csv", "dbscan", {"eps": 3, "min_samples": 1})
    predicted(f"new.csv output.shape=true output.outlines=o.parquet --where '{where}'", comm)
    found, some = geopandas.read_parquet("o.parquet"), where != "c0 > 99"
    areas = [0, 1, 0, 4] if some else [0] * 4
    assert found["area"].tolist() == found.geometry.area.tolist() == areas
    np.testing.assert_allclose(found["radius"], np.sqrt(np.divide(areas, 2)))
    assert found["peak_row"].tolist() == ([-1, 1, -1, 5] if some else [-1] * 4)
    assert found["peak_c0"].tolist() == found.bounds.minx.tolist() == [5, 20, 40, 60]


@pytest.mark.parametrize("case", ["dbscan", "af-dbscan", "hdbscan", "peaks", "snn"])
def test_predicted_labels_have_a_report(folder, case):
    method, _, dims, keys = CASES[case]
    for name, points in zip(("old", "new"), old_and_new(dims, 300), strict=True):
        np.save(name, points)
    fit(None, "old.npy", method, keys)
    predicted("new.npy")
    assert write_report(Path("new.h5"), Path("new.html")) == []


@pytest.mark.parametrize("rows", [0, 1, 20])
def test_a_report_passes_over_clusters_with_no_new_row(folder, rows):
    points = np.arange(90.0).reshape(30, 3) * 9
    for name, some in {"old.csv": points, "new.csv": np.vstack([points[:rows], [-99] * 3])}.items():
        write_csv(name, some, at=["2024-05-17T08:00+02:00"] * len(some))
    fit(None, "old.csv", "dbscan", {"eps": 1, "min_samples": 1, "time_eps": "1h"}, "--time at")
    predicted("new.csv output.shape=true --report new.html")
    assert write_report(Path("new.h5"), Path("new.html")) == []
    page = Path("new.html").read_text()
    assert "NaT" not in page and " · 0 points" not in page
    assert (f"{30 - rows} clusters with no row" in page) == (rows > 0)


def test_nothing_to_label_or_to_label_with(comm, shared_folder):
    on_rank_0(comm, write_csv, "old.csv", np.zeros((3, 2)), who=["a"] * 3)
    for least, options, labels in [(9, "", [-1] * 3), (2, "--where 'c0 > 5'", [-2] * 3)]:
        fit(comm, "old.csv", "dbscan", {"eps": 1, "min_samples": least}, "--group who")
        assert predicted(f"old.csv {options}", comm).tolist() == labels


@pytest.mark.parametrize("version", [1, 2])
def test_released_results_whose_input_has_moved_or_changed(folder, version):
    name, stored = released(version), read_result("old.h5")
    np.save("new.npy", np.vstack([stored.clusters.centroid, [99, 99]]))
    refusal = refused_at_once("old.h5 new.npy -o out.csv", predicting=True)
    assert "Name its new place with --fitted-on" in refusal
    labels = predicted(f"new.npy --fitted-on {name}", result="old.h5")
    assert labels.tolist() == [*range(stored.count), -1]
    with Path(name).open("ab") as file:
        file.write(b"\n")
    line = f"old.h5 new.npy -o out.csv --fitted-on {name}"
    assert "has changed since the job read it" in refused_at_once(line, predicting=True)


def test_refusals(folder):
    write_csv("old.csv", blobs(300))
    write_csv("wide.csv", blobs(9, 3))
    shutil.copy("wide.csv", "new.csv")
    np.save("two.npy", blobs(30))
    np.save("three.npy", blobs(30, 3))
    job("two.npy --eps 1 -o two.h5")
    Path("renamed.csv").write_text("x,y\n1,2\n")
    job("old.csv --eps 1 -o fit.h5")
    job("old.csv --method curd -o curd.h5")
    predicted("new.csv")
    for line, fault in {
        "curd.h5 new.csv -o a.csv": "by curd, which has no rule for new points",
        "new.h5 new.csv -o a.csv": "holds predicted labels",
        "new.csv fit.h5 -o a.csv": "not HDF5",
        "fit.h5 new.csv -o a.csv --eps 2": "takes no method.eps",
        "fit.h5 new.csv -o a.csv output.columns=core": "takes no output.columns",
        "fit.h5 new.csv -o a.csv --group c2": "has no input.group",
        "fit.h5 renamed.csv -o a.csv": "give --columns",
        "fit.h5 wide.csv -o a.csv --columns c0 c1 c2": "has 3 columns of coordinates",
        "two.h5 three.npy -o a.csv": "has 3 columns of coordinates",
        "fit.h5 new.csv -o fit.h5 --overwrite": "is the input, which is never replaced",
        "fit.h5 new.csv -o old.csv --overwrite": "is the input, which is never replaced",
    }.items():
        assert fault in refused_at_once(line, predicting=True), line


def test_a_faulty_row_has_its_own_number(comm, shared_folder):
    points = np.ones((9, 2))
    on_rank_0(comm, write_csv, "old.csv", points, who=[1] * 9)
    on_rank_0(comm, write_csv, "new.csv", points * (np.arange(9) != 7)[:, None], who=[1] * 9)
    fit(comm, "old.csv", "dbscan", DENSE | {"metric": "cosine"}, "--group who")
    with pytest.raises(UserError, match="Row 7 is all zeros"):
        predicted("new.csv", comm)


@pytest.mark.parametrize("ranks", [3, pytest.param(8, marks=pytest.mark.slow)])
def test_the_command_under_mpirun(folder, ranks):
    old, new = old_and_new(2)
    write_csv("old.csv", old)
    write_csv("new.csv", new)
    fit(None, "old.csv", "hdbscan", TREE)
    command = {"program": ("-m", "mpi_cluster", "predict", "fit.h5"), "ranks": ranks}
    done = finish(start(folder, "new.csv", "-o", "l.csv", "--explorer", "p.html", **command))
    assert (done.returncode, "warning" in done.stderr) == (0, False), done.stderr
    labels = np.loadtxt("l.csv", delimiter=",", skiprows=1)[:, 2]
    np.testing.assert_array_equal(labels, mpi_cluster.HDBSCAN(**TREE).fit(old).predict(new))
    Path("old.csv").unlink()
    done = finish(start(folder, "new.csv", "-o", "again.csv", **command))
    assert done.returncode == 2 and "--fitted-on" in error_of(done)
