"""A list of min_cluster_size: each level is a run of its own."""

import h5py
import numpy as np
import pytest
from cases import random_case
from commands import blobs
from jobs import job, refused_at_once
from pages import page_of
from support import fit

from mpi_cluster import HDBSCAN, read_result
from mpi_cluster.methods.hdbscan.method import Hdbscan


@pytest.mark.parametrize("seed", range(6))
def test_each_level_equals_a_single_run(comm, seed):
    points, keys, weights = random_case([seed, comm.size], 500, (1, 2, 3, 14))
    rng, sizes = np.random.default_rng(seed), [9, 2, 150, 9, 30]
    del keys["eps"]
    keys |= {"allow_single_cluster": seed % 4 == 0, "min_samples": 3 if seed % 6 else "auto"}
    keys["cluster_selection_method"] = str(rng.choice(["eom", "leaf"]))
    columns = {"weights": None if weights is None else abs(weights)}
    columns["groups"] = rng.integers(3, size=len(points)) if seed % 3 == 1 else None
    found = fit(Hdbscan(min_cluster_size=sizes, **keys), points, comm, **columns)
    assert found.chosen["min_cluster_size"] == sizes
    for size, level in zip(sizes[::-1], found.sweep[::-1], strict=True):
        alone = fit(Hdbscan(min_cluster_size=size, **keys), points, comm, **columns)
        np.testing.assert_array_equal(level.labels, alone.labels)
        assert level.count == alone.count and level.chosen == {"min_cluster_size": size}
    np.testing.assert_equal(
        (found.labels, found.by_row, found.tables), (alone.labels, alone.by_row, alone.tables)
    )


@pytest.mark.parametrize("min_samples", [None, 4])
def test_the_estimator(min_samples):
    points = np.r_[blobs(400), [[np.nan, 0]]]
    model = HDBSCAN([40, 3], min_samples).fit(points)
    assert model.sweep_.min_cluster_size.tolist() == [40, 3]
    for size, labels in zip([40, 3], model.sweep_.labels, strict=True):
        np.testing.assert_array_equal(labels, HDBSCAN(size, min_samples).fit_predict(points))
    np.testing.assert_array_equal(model.predict(points), model.sweep_.labels[0])


def test_the_summary_the_result_and_the_report_name_the_key(folder):
    np.save("in.npy", blobs(500))
    line = "in.npy -o out.h5 --method hdbscan --min-samples 3 method.min_cluster_size=[50,2]"
    assert "under min_cluster_size 50" in refused_at_once(f"{line} method.max_cluster_size=20")
    assert "min_cluster_size  clusters" in job(line)
    sweep = read_result("out.h5").sweep
    assert (sweep.key, sweep.min_cluster_size.tolist()) == ("min_cluster_size", [50, 2])
    assert sweep.clusters.tolist() == (sweep.labels.max(axis=1) + 1).tolist()
    with h5py.File("out.h5") as file:
        assert file["sweep/min_cluster_size"][:].tolist() == [50, 2]
        assert file.attrs["format_version"] == 3
    text = page_of(folder / "out.h5").text
    assert "Choosing min_cluster_size" in text and "50 min_cluster_size, the first of 2" in text
    job(f"{line} --overwrite --where '0 > 999'")
    assert read_result("out.h5").sweep.labels.shape == (2, 500)
