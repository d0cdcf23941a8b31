"""The main command on real point sets, and on files as other programs save them."""

import subprocess
import sys
from functools import cache
from pathlib import Path

import h5py
import numpy as np
import pytest
from commands import reference, succeed, write_job
from jobs import job
from sources import read

from mpi_cluster import read_result


def counts(result):
    return result.count, result.core.sum(), result.noise


def stated(attributes, prefix=""):
    return tuple(attributes[prefix + name] for name in ("n_clusters", "n_core", "n_noise"))


def real_job(folder, path, **method):
    with h5py.File(path) as file:
        attributes = dict(file.attrs)
    given = {"eps": float(attributes["eps"]), "min_samples": int(attributes["min_samples"])}
    method = given | {"metric": attributes["metric"]} | method
    return write_job(folder, None, {"path": str(path)}, **method), attributes


@cache
def labels_by_scikit_learn(path):
    with h5py.File(path) as file:
        return reference(file["points"][()], file.attrs["eps"], file.attrs["min_samples"])[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "ranks", "io"),
    [
        ("lidar_lonestar", 1, "root"),
        ("lidar_lonestar", 8, "root"),
        ("lidar_lonestar", 3, "all"),
        ("abacus_dm", 2, "root"),
        ("abacus_dm", 8, "all"),
        ("geonames", 3, "root"),
        ("geonames", 2, "all"),
        ("covertype10", 3, "all"),
    ],
)
def test_real_sets_get_scikit_learn_s_labels(tmp_path, datasets, name, ranks, io):
    path = datasets / "real" / f"{name}.h5"
    result, attributes = real_job(tmp_path, path)
    succeed(tmp_path, f"parallel.io={io}", ranks=ranks)
    found = read_result(result)
    assert counts(found) == stated(attributes)
    assert np.array_equal(found.labels, labels_by_scikit_learn(path))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "prefix", "method"),
    [
        ("fashion_pca50", "", {}),
        ("wordllama256", "", {}),
        ("abacus_dm", "periodic_", {"periodic": 32}),
        ("geonames", "haversine_", {"metric": "geographic", "eps": 15_000}),
    ],
)
def test_real_sets_get_their_stated_counts(tmp_path, datasets, name, prefix, method):
    result, attributes = real_job(tmp_path, datasets / "real" / f"{name}.h5", **method)
    succeed(tmp_path, "parallel.io=all", ranks=2)
    assert counts(read_result(result)) == stated(attributes, prefix)


# A file, its input keys, eps, and its points as h5py alone gives them.
NATIVE = [
    (
        "picasso_locs_2d.hdf5",
        {"columns": ["x", "y"]},
        0.1,
        lambda file: np.column_stack([file["locs"]["x"], file["locs"]["y"]]),
    ),
    (
        "matlab_v73_smap.mat",
        {"dataset": "saveloc/loc", "columns": ["xnm", "ynm", "znm"]},
        100,
        lambda file: np.vstack([file[f"saveloc/loc/{axis}nm"] for axis in "xyz"]).T,
    ),
    ("netcdf4_iris.nc", {}, 0.45, lambda file: file["data"][()]),
    ("hpdbscan_iris.h5", {}, 0.32, lambda file: file["DBSCAN"][()]),
    ("anndata_v0.5.0.h5ad", {"columns": ["X_umap"]}, 0.4, lambda file: file["obsm"]["X_umap"]),
    ("anndata_v0.5.0.h5ad", {"dataset": "obsm/X_pca"}, 20, lambda file: file["obsm"]["X_pca"]),
    ("anndata_v0.7.8.h5ad", {"dataset": "obsm/array"}, 2.7, lambda file: file["obsm/array"][()]),
]


@pytest.mark.parametrize(("name", "source", "eps", "points_of"), NATIVE)
def test_native_files(comm, shared_folder, datasets, name, source, eps, points_of):
    path = datasets / "native" / name
    with h5py.File(path, locking=False) as file:
        points = points_of(file)
    np.testing.assert_array_equal(read(path, **source), points)
    if comm.rank == 0:
        write_job(Path(), None, {"path": str(path), **source}, eps=eps, min_samples=4)
    comm.total(0)  # the others wait
    job("config.yaml parallel.io=all", comm)
    expected = reference(points, eps, 4)[0]
    assert expected.max() >= 0 and np.array_equal(read_result("out/result.h5").labels, expected)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["autzen_trim.laz", "pandas_fixed.h5", "pandas_table.h5"])
def test_native_files_directly_and_converted(tmp_path, datasets, name):
    path = datasets / "native" / name
    if name.endswith(".laz"):
        columns, eps, points = ["x", "y", "z"], 3, pytest.importorskip("laspy").read(path).xyz
    else:
        columns, eps = ["lat", "lon"], 0.5
        points = pytest.importorskip("pandas").read_hdf(path)[columns].to_numpy()
    result = write_job(
        tmp_path, None, {"columns": columns}, eps=eps, min_samples=4, metric="euclidean"
    )
    expected = reference(points, eps, 4)[0]
    succeed(tmp_path, f"input.path={path}", "output.path=direct.h5")
    assert np.array_equal(read_result(tmp_path / "direct.h5").labels, expected)
    convert = [sys.executable, "-m", "mpi_cluster.convert", path, "points.h5"]
    subprocess.run(convert, cwd=tmp_path, check=True)
    succeed(tmp_path, ranks=2)
    assert np.array_equal(read_result(result).labels, expected)
