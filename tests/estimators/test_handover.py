"""Swapping one import: what scikit-learn's DBSCAN takes, ours takes."""

import inspect
import pickle
import warnings

import numpy as np
import pytest
from commands import blobs
from scikit_learn_suite import run_their_tests
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mpi_cluster
from mpi_cluster.errors import ClusteringWarning, UserError

X, NEW = blobs(200), blobs(300)[200:]


def manhattan(a, b):
    return np.abs(a - b).sum()


def test_scikit_learn_s_own_tests_pass():
    counts, output = run_their_tests("test_dbscan", ["DBSCAN", "dbscan"])
    assert list(counts) == ["passed"] and counts["passed"] >= 25, output


def test_the_function_has_scikit_learn_s_signature_and_our_keywords():
    from sklearn.cluster import dbscan

    def described(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    ours = [each for each in described(mpi_cluster.dbscan) if each[0] not in ("groups", "times")]
    assert ours[:-1] == described(dbscan)
    core, labels = mpi_cluster.dbscan([[0.1], [5], [9.9]], 0.3, min_samples=2, periodic=10)
    assert (core.tolist(), labels.tolist()) == ([0, 2], [0, -1, 0])


@pytest.mark.parametrize(
    ("keys", "measure"),
    [
        ({"metric": manhattan}, {"metric": "cityblock"}),
        ({"metric": "sqeuclidean"}, {"metric": "sqeuclidean"}),
        ({"metric": "minkowski", "p": 3}, {"metric": "minkowski", "p": 3}),
        (
            {"metric": "seuclidean", "metric_params": {"V": np.array([1.0, 2.0])}},
            {"metric": "seuclidean", "V": [1, 2]},
        ),
    ],
)
def test_other_metrics_fit_and_predict(keys, measure):
    from scipy.spatial.distance import cdist
    from sklearn.cluster import DBSCAN

    weights = np.arange(len(X)) % 3
    theirs = DBSCAN(0.4, **keys).fit(X, sample_weight=weights)
    ours = mpi_cluster.DBSCAN(0.4, **keys).fit(X, sample_weight=weights)
    for name in ("labels_", "core_sample_indices_", "components_"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True)
    assert (ours.n_clusters_, ours.eps_, ours.min_samples_) == (theirs.labels_.max() + 1, 0.4, 5)
    near = cdist(NEW, theirs.components_, **measure) <= 0.4
    expected = [min(theirs.labels_[theirs.core_sample_indices_][row], default=-1) for row in near]
    assert -1 in expected and max(expected) > 1
    assert pickle.loads(pickle.dumps(ours)).predict(NEW).tolist() == expected


@pytest.mark.filterwarnings("error")
def test_sparse_and_precomputed_input_give_the_kernels_answers():
    import pandas as pd
    from scipy.sparse import coo_array
    from scipy.spatial.distance import cdist
    from sklearn.exceptions import EfficiencyWarning
    from sklearn.neighbors import NearestNeighbors

    model = mpi_cluster.DBSCAN(0.4)
    labels, predicted = model.fit_predict(X), model.predict(NEW)
    search = NearestNeighbors(radius=0.6).fit(X)
    for metric, convert in [
        ("euclidean", coo_array),
        ("euclidean", lambda rows: pd.DataFrame(rows).astype(pd.SparseDtype(float, 0))),
        ("precomputed", lambda rows: cdist(rows, X)),
        ("precomputed", lambda rows: search.radius_neighbors_graph(rows, mode="distance")),
        ("euclidean", np.asarray),
    ]:
        # scikit-learn 1.6 warns of a graph that it has itself put out of order.
        with warnings.catch_warnings(action="ignore", category=EfficiencyWarning):
            model.set_params(metric=metric).fit(convert(X))
        np.testing.assert_array_equal(model.labels_, labels)
        np.testing.assert_array_equal(model.predict(convert(NEW)), predicted, strict=True)


@pytest.mark.parametrize(
    "keys",
    [
        {"eps": "auto"},
        {"min_samples": "auto"},
        {"periodic": 50},
        {"scale": np.ones(2)},
        {"min_cluster_size": 3},
        {"metric": "geographic"},
    ],
    ids=str,
)
def test_keywords_that_scikit_learn_lacks_are_refused_by_name(keys):
    from scipy.sparse import csr_array

    with pytest.raises(UserError, match=f"sparse input .* has no {next(iter(keys))}="):
        mpi_cluster.DBSCAN(**keys).fit(csr_array(X))


def test_what_scikit_learn_refuses_is_a_user_error():
    with pytest.raises(UserError, match="euclidian"):
        mpi_cluster.DBSCAN(metric="euclidian").fit(X)


@pytest.mark.mpi
def test_several_ranks_refuse_by_name_and_one_hands_over():
    from mpi4py import MPI
    from scipy.sparse import csr_array

    world = MPI.COMM_WORLD
    for keys, rows, words in [
        ({"metric": "precomputed"}, X, "precomputed"),
        ({"metric": manhattan if world.rank else "l1"}, X, "callable"),
        ({"metric": "minkowski", "p": 3}, X, "p=3"),
        ({"metric_params": {"w": [1, 2]}}, X, "metric_params w"),
        ({}, csr_array(X) if world.rank == 1 else X, "sparse input"),
    ]:
        with pytest.raises(UserError, match=f"{words}.*Remove comm"):
            mpi_cluster.DBSCAN(comm=world, **keys).fit(rows)
    alone = mpi_cluster.DBSCAN(comm=MPI.COMM_SELF).fit_predict(csr_array(X))
    np.testing.assert_array_equal(alone, mpi_cluster.DBSCAN().fit_predict(X))


def test_a_warning_names_the_callers_own_line():
    with pytest.warns(ClusteringWarning) as told:
        make_pipeline(StandardScaler(), mpi_cluster.DBSCAN(1e-9)).fit_predict(blobs(500))
    assert [each.filename for each in told] == [__file__]
