import numpy as np
import pytest
from commands import blobs
from reference import brute_dbscan, reduced_distances
from scikit_learn_suite import run_their_tests
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score
from support import my_rows

from mpi_cluster import HDBSCAN
from mpi_cluster.errors import UserError

X = blobs(900)
THEIRS_ALONE = {
    "test_labelling_distinct": "feeds a private attribute to private functions, by Prim's order",
    "test_hdbscan_default_copy_warning": "wants a warning that X may be overwritten; it never is",
    "haversine-ball_tree": "has a latitude of 2.09 radians, which is refused as a mistake",
}


def test_scikit_learn_s_own_tests_pass():
    skipped = " and ".join(f"not {name}" for name in THEIRS_ALONE)
    counts, output = run_their_tests("test_hdbscan", ["HDBSCAN"], "-k", skipped)
    assert set(counts) == {"passed"} and counts["passed"] > 100, output


@pytest.mark.parametrize(
    "keys", [{}, {"cluster_selection_method": "leaf"}, {"max_cluster_size": 50}, {"metric": "l1"}]
)
@pytest.mark.parametrize(("k", "alpha"), [(1, 1.0), (2, 1.0), (1, 2.0)])
def test_without_ties_it_equals_scikit_learn(keys, k, alpha):
    ours = HDBSCAN(10, k, alpha=alpha, store_centers="centroid", **keys).fit(X)
    theirs = cluster.HDBSCAN(10, k, alpha=alpha, store_centers="centroid", copy=True, **keys).fit(X)
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1
    assert ours.probabilities_ == pytest.approx(theirs.probabilities_)
    assert np.sort(ours.centroids_, axis=0) == pytest.approx(np.sort(theirs.centroids_, axis=0))


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"min_samples": 60, "min_cluster_size": 30},
        {"cluster_selection_epsilon": 3.0},
        {"cluster_selection_method": "leaf", "alpha": 0.7},
        {"allow_single_cluster": True, "min_cluster_size": 400},
        {"periodic": 29.0, "scale": [1, 2], "metric": "chebyshev"},
        {"metric": "cosine"},
        {"metric": "geographic"},
    ],
    ids=str,
)
@pytest.mark.parametrize("rounded", [False, True])
def test_predict_repeats_the_fit(comm, keys, rounded):
    points = my_rows(X.round(1) if rounded else X, comm)
    weights = 1.0 + np.arange(len(points)) % 3 if rounded else None
    model = HDBSCAN(comm=comm._mpi, **keys).fit(points, sample_weight=weights)
    assert model.n_clusters_ > 0
    np.testing.assert_array_equal(model.predict(points), model.labels_)


def test_predict_on_new_points(comm):
    new = np.r_[X[::5] + 0.01, [[500, 500], [np.nan, 0]]]
    alone = HDBSCAN(20).fit(X)
    labels = alone.predict(new)
    assert np.mean(labels[:-2] == alone.labels_[::5]) > 0.98 and labels[-2:].tolist() == [-1, -3]
    spread = HDBSCAN(20, comm=comm._mpi).fit(my_rows(X, comm))
    np.testing.assert_array_equal(spread.predict(my_rows(new, comm)), my_rows(labels, comm))


@pytest.mark.parametrize("cut", [0, 1, 2**0.5, 1.5, np.inf])
def test_dbscan_clustering_keeps_the_edges_under_the_cut(comm, cut):
    points = np.random.default_rng(0).integers(18, size=(300, 2)).astype(float)
    model = HDBSCAN(min_samples=4, comm=comm._mpi).fit(my_rows(points, comm))
    distances = np.sqrt(reduced_distances(points, points))
    eps = distances[distances < cut].max(initial=-1)
    labels, core = brute_dbscan(points, eps + 1e-9, 4 if cut else 999)
    labels[~core] = -1
    labels[np.bincount(labels + 1)[labels + 1] < 6] = -1
    labels[labels >= 0] = np.unique(labels[labels >= 0], return_inverse=True)[1]
    np.testing.assert_array_equal(model.dbscan_clustering(cut, 6), my_rows(labels, comm))


def test_condensed_tree(comm):
    points = np.array([[0, 1, 2, 6, 10, 11, 12.0]]).T
    model = HDBSCAN(3, 2, comm=comm._mpi).fit(my_rows(points, comm))
    tree = np.sort(comm.concatenate(model.condensed_tree_), order="child")
    assert tree["child"].tolist() == [0, 1, 2, 3, 4, 5, 6, 8, 9]
    assert tree["parent"].tolist() == [8, 8, 8, 7, 9, 9, 9, 7, 7]
    assert tree["lambda_val"].tolist() == [1, 1, 1, 0.25, 1, 1, 1, 0.25, 0.25]
    assert tree["child_size"].tolist() == [1] * 7 + [3, 3]


@pytest.mark.parametrize("keys", [{"periodic": [None, 360]}, {"metric": "geographic"}], ids=str)
def test_a_centroid_across_an_edge_lies_in_its_cluster(keys):
    points = np.random.default_rng(0).normal([0, 179.5], 1, (200, 2))
    points[100:, 1] -= 150
    wrapped = np.column_stack([points[:, 0], (points[:, 1] + 180) % 360 - 180])
    model = HDBSCAN(30, store_centers="centroid", **keys).fit(wrapped)
    weights = [model.probabilities_ * (model.labels_ == label) for label in (0, 1)]
    means = [np.average(points, 0, each) for each in weights]
    assert model.centroids_ == pytest.approx(np.array(means))


def test_medoids_are_members():
    model = HDBSCAN(30, store_centers="medoid").fit(X)
    assert model.predict(model.medoids_).tolist() == list(range(model.n_clusters_))


@pytest.mark.parametrize(
    "keys",
    [
        {"min_cluster_size": 1},
        {"min_samples": 0},
        {"cluster_selection_method": "best"},
        {"cluster_selection_epsilon": -1},
        {"alpha": 0},
        {"store_centers": "mean"},
    ],
    ids=str,
)
def test_a_bad_keyword_is_named(keys):
    with pytest.raises(UserError, match=next(iter(keys))):
        HDBSCAN(**keys).fit(X)


def test_a_refused_row_is_counted_among_those_that_are_not_finite_too(comm):
    points, weights = np.arange(24.0).reshape(12, 2), np.ones(12)
    points[[1, 5], 0], weights[9] = np.nan, -1
    with pytest.raises(ValueError, match="Row 9 "):
        HDBSCAN(comm=comm._mpi).fit(my_rows(points, comm), sample_weight=my_rows(weights, comm))


def test_it_takes_the_keywords_of_bertopic_s_example():
    keys = {"min_cluster_size": 15, "metric": "euclidean", "cluster_selection_method": "eom"}
    model = HDBSCAN(**keys, prediction_data=True).fit(X)
    np.testing.assert_array_equal(model.predict(X), HDBSCAN(**keys).fit_predict(X))
