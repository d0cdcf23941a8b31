"""The columns that a method reads, and those that it gives to the labelled file."""

from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import pyarrow.csv
import pyarrow.parquet
import pytest
from commands import blobs
from jobs import job, refused_at_once

from mpi_cluster import read_result
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.command import config
from mpi_cluster.methods.base import Method

POINTS = blobs(600, 3)
SOME = "--columns x y --where 'z > 8'"


def write(comm, parts=1):
    for part, rows in enumerate(np.array_split(POINTS, parts) if comm.rank == 0 else ()):
        np.savetxt(f"in{part}.csv", rows, delimiter=",", header="x,y,z", comments="")


@pytest.mark.parametrize(("parts", "io"), [(1, "root"), (3, "all")])
def test_levels_and_cores(comm, shared_folder, parts, io):
    write(comm, parts)
    keys = f"'output.columns=[core, levels]' output.label_column=id parallel.io={io}"
    job(f"'in*.csv' -o out/ output.path=r.h5 {SOME} --eps 0.3 1 4 --min-samples 5 {keys}", comm)
    result = read_result("r.h5")
    table = pyarrow.concat_tables(pyarrow.csv.read_csv(f"out/in{n}.csv") for n in range(parts))
    assert table.column_names == ["x", "y", "z", "id", "id_2", "id_3", "core"]
    assert np.array_equal([table[name] for name in ("id", "id_2", "id_3")], result.sweep.labels)
    assert np.array_equal(table["core"], result.core) and result.core.any()
    assert np.array_equal(np.array(table["id_3"]) == -2, POINTS[:, 2] <= 8)


def test_scores_and_the_stored_config(comm, shared_folder):
    write(comm)
    keys = "--method hdbscan 'output.columns=[outlier_score, probability]'"
    job(f"in0.csv -o out.parquet output.path=r.h5 {SOME} {keys}", comm)
    table, result = pyarrow.parquet.read_table("out.parquet"), read_result("r.h5")
    assert table.column_names[3:] == ["cluster", "outlier_score", "probability"]
    assert np.array_equal(table["probability"], result.probabilities)
    assert np.array_equal(table["outlier_score"], result.outlier_scores)
    assert len(np.unique(result.probabilities)) > 10
    if comm.rank == 0:
        Path("again.yaml").write_text(h5py.File("r.h5").attrs["config"])
    job("again.yaml -o again.h5", comm)
    assert np.array_equal(read_result("again.h5").labels, result.labels)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("-o out.csv --method dbscan output.columns=probability", "another method: auto, hdbscan"),
        ("-o out.csv --method curd output.columns=core", "curd does not give"),
        ("-o out.csv --eps 1 output.columns=levels", "no key of the method is a list"),
        ("-o out.csv --eps 1 output.columns=core output.label_column=core", "both have core"),
        ("-o out.csv output.columns=cores", "some of core, probability"),
        ("-o out.h5 --eps 1 output.columns=core", "Set output.labelled"),
        ("-o out.csv --eps 1 input.height=z", "dbscan takes no heights"),
    ],
)
def test_what_the_method_lacks_is_refused_before_clustering(folder, line, words):
    np.savetxt("in.csv", POINTS, delimiter=",", header="x,y,z", comments="")
    assert words in refused_at_once(f"in.csv {line}")


@dataclass(kw_only=True, eq=False, repr=False)
class Tall(Method):
    name, reads = "tall", ("height",)

    def cluster(self, cloud):
        assert list(cloud.names) == ["x", "y"]
        return Clustering(np.where(cloud.heights > 15, 0, -1).astype(np.int32), 1)


def test_a_method_gets_the_heights_that_it_declares(comm, shared_folder, monkeypatch):
    import laspy

    monkeypatch.setattr(config, "method_class", lambda _: Tall)
    write(comm)
    if comm.rank == 0:
        scan = laspy.create()
        scan.header.scales = [1e-6] * 3
        scan.x, scan.y, scan.z = POINTS.T
        scan.write("in.las")
    expected = np.select([POINTS[:, 0] < 9, POINTS[:, 2] > 15], [-2, 0], -1)
    for name in ("in0.csv", "in.las"):
        job(f"{name} -o {name}.h5 input.height=z --where 'x >= 9' 'input.scale=[5, 5]'", comm)
        assert np.array_equal(read_result(f"{name}.h5").labels, expected)
