import pickle

import numpy as np
import pytest
from commands import blobs
from support import ESTIMATORS, my_rows

import mpi_cluster
from mpi_cluster import DBSCAN, HDBSCAN
from mpi_cluster.errors import UserError


def assert_describes(table, points, labels):
    members = [points[labels == label] for label in range(labels.max() + 1)]
    assert table.size.tolist() == list(map(len, members)) != []
    np.testing.assert_allclose(table.centroid, [each.mean(axis=0) for each in members])
    assert np.array_equal(table.lower, [each.min(axis=0) for each in members])
    assert np.array_equal(table.upper, [each.max(axis=0) for each in members])


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_has_it_in_input_units_and_so_has_its_pickle(name):
    model, points = getattr(mpi_cluster, name)(scale=[1, 2]), blobs(900)
    assert not hasattr(model, "clusters_")
    content = pickle.dumps(model.fit(points))
    for each in (model, pickle.loads(content)):
        assert_describes(each.clusters_, points, model.labels_)
    assert name in ("AutoCluster", "HDBSCAN", "SNN", "Peaks") or points.tobytes() not in content


def test_rows_that_are_not_finite_and_fits_that_are_handed_over():
    points = blobs(300)
    model = DBSCAN(metric="minkowski", p=3).fit(points)
    assert_describes(model.clusters_, points, model.labels_)
    points[:2, 0] = np.nan, np.inf
    model = HDBSCAN().fit(points)
    assert_describes(model.clusters_, points, model.labels_)
    assert not hasattr(DBSCAN(metric="precomputed").fit(np.zeros((9, 9))), "clusters_")


@pytest.mark.parametrize("edit", [lambda X: X[-1:].fill(0), np.random.default_rng(0).shuffle])
def test_an_edit_of_the_callers_array_gives_no_wrong_table(edit):
    points = blobs(601, 3).astype("f4")
    early, late, own = (each.fit(points) for each in (DBSCAN(), DBSCAN(), HDBSCAN()))
    sizes = early.clusters_.size
    edit(points)
    with pytest.raises(UserError, match="edited after the fit"):
        _ = late.clusters_
    assert early.clusters_.size is sizes
    assert own.clusters_.size.sum() == (own.labels_ >= 0).sum()


def test_every_rank_gets_the_whole_table(comm):
    points = blobs(900)
    model = DBSCAN(comm=comm._mpi).fit(my_rows(points, comm))
    assert_describes(model.clusters_, points, comm.concatenate(model.labels_))


def test_peak_rows_count_the_rows_that_are_not_finite(comm):
    points = blobs(300)
    points[:2, 0] = np.nan, np.inf
    table = HDBSCAN(comm=comm._mpi).fit(my_rows(points, comm)).clusters_
    assert table.peak_row.tolist() == (HDBSCAN().fit(points[2:]).clusters_.peak_row + 2).tolist()
    np.testing.assert_array_equal(points[table.peak_row], table.peak)
