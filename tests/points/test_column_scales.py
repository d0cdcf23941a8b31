import warnings

import numpy as np
import pytest
from commands import blobs, succeed, write_job
from support import spread

from mpi_cluster import DBSCAN, HDBSCAN, read_result
from mpi_cluster.errors import ClusteringWarning
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.points.column_scales import standard_factors


def test_standard_factors_ignore_ranks_and_row_order(comm):
    points = np.random.default_rng(0).normal([1.7e9, 0, 5, 0], [3, 1e-200, 0, 1e200], (999, 4))
    factors = standard_factors(spread(points, comm))
    deviations = (points / [1, 1e-200, 1, 1e200]).std(axis=0) * [1, 1e-200, 0, 1e200]
    assert factors == pytest.approx(1 / np.where(deviations, deviations, 1), rel=1e-9)
    assert np.array_equal(factors, standard_factors(spread(points[::-1], Comm())))


@pytest.mark.parametrize("model", [DBSCAN("auto", min_samples="auto"), DBSCAN(500), HDBSCAN(20)])
def test_a_swamping_column_is_named_and_the_advice_draws_no_warning(model):
    points = blobs() * [1, 1000]
    with pytest.warns(ClusteringWarning, match="from column 1, .* of column 0.*scale: standard"):
        model.fit(points)
    with warnings.catch_warnings(action="error"):
        assert HDBSCAN(20, scale="standard").fit(points).n_clusters_ >= 10


def test_clusters_far_apart_along_one_column_draw_no_warning():
    points = np.random.default_rng(0).normal(size=(4000, 2))
    points[:, 0] += 1000 * (np.arange(4000) % 4)
    with warnings.catch_warnings(action="error"):
        assert HDBSCAN(50).fit(points).n_clusters_ == 4


def test_the_result_keeps_the_standard_factors(tmp_path):
    points = blobs() * [1, 1000]
    path = write_job(tmp_path, points, {"scale": "standard"}, eps=0.04, min_samples=5)
    succeed(tmp_path, ranks=3)
    model = DBSCAN(0.04, scale="standard").fit(points)
    assert read_result(path).config["input"]["scale"] == model.scale_.tolist()
    assert np.array_equal(read_result(path).labels, model.labels_)
