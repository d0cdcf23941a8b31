"""The Python door. scikit-learn is imported inside the tests, to spare runs that skip them."""

import pickle
import signal

import numpy as np
import pytest
from commands import run_python
from reference import brute_dbscan, in_reach
from support import my_rows

import mpi_cluster
from mpi_cluster.errors import UserError

pytestmark = pytest.mark.filterwarnings("ignore::mpi_cluster.errors.ClusteringWarning")


def blobs(n=600, dims=2, seed=0):
    rng = np.random.default_rng(seed)
    centres = np.random.default_rng(0).random((5, dims)) * 12 - 6
    return centres[rng.integers(5, size=n)] + rng.normal(size=(n, dims)) * (0.5 / dims) ** 0.5


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name", ["DBSCAN", "HDBSCAN", "Peaks", "SNN", "AFDBSCAN", "CURD", "GridDensity"]
)
def test_check_estimator(name):
    from sklearn.utils.estimator_checks import check_estimator

    shuffled = "it shuffles the rows, and clusters are numbered by their first"
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    expected = dict.fromkeys(checks if name == "HDBSCAN" else [], shuffled)
    model = getattr(mpi_cluster, name)()
    results = check_estimator(model, expected_failed_checks=expected, on_fail=None)
    assert len(results) > 30
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"algorithm": "ball_tree", "leaf_size": 5, "n_jobs": -1, "min_samples": 12},
        {"metric": "minkowski", "p": 1},
        {"metric": "l1"},
        {"metric": "l2"},
        {"metric": "cityblock"},
        {"metric": "chebyshev"},
    ],
    ids=str,
)
def test_calls_written_for_scikit_learn(keys):
    from sklearn.cluster import DBSCAN

    X, weights = blobs(), np.random.default_rng(1).integers(0, 4, 600)
    for sample_weight in (None, weights):
        theirs = DBSCAN(0.2, **keys).fit(X, sample_weight=sample_weight)
        ours = mpi_cluster.DBSCAN(0.2, **keys).fit(X, sample_weight=sample_weight)
        for name in ("labels_", "core_sample_indices_", "components_"):
            np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"eps": float("nan")}, "eps must be"),
        ({"eps": 0}, "eps must be"),
        ({"scale": [1]}, "1 factors for 2 columns"),
    ],
)
def test_refusals_name_the_keyword(keys, words):
    with pytest.raises(UserError, match=words):
        mpi_cluster.DBSCAN(**keys).fit(blobs())


def test_sparse_input_is_refused_by_name():
    from scipy.sparse import csr_array

    with pytest.raises(TypeError, match="Sparse"):
        mpi_cluster.CURD().fit(csr_array(blobs()))


def test_storage_does_not_matter_and_is_left_alone():
    import pandas as pd

    X = blobs().astype(np.float16)
    labels = brute_dbscan(X, 0.2, 5)[0].tolist()
    wide = X.astype(float)
    wide.flags.writeable = False
    frame = pd.DataFrame(wide, columns=["x", "y"])
    for given in (X, wide, X.astype(">f4"), np.asfortranarray(wide), X.tolist(), frame):
        assert mpi_cluster.DBSCAN(0.2).fit_predict(given).tolist() == labels
        np.testing.assert_array_equal(given, X)
    assert mpi_cluster.DBSCAN(0.2).fit(frame).feature_names_in_.tolist() == ["x", "y"]


@pytest.mark.parametrize(("dims", "periodic"), [(2, None), (3, 8.0), (40, None)])
def test_predict_is_the_border_rule(comm, dims, periodic):
    X, new = blobs(dims=dims), blobs(301, dims, seed=1)
    if periodic:
        new[::2] += 5 * periodic
    eps = {2: 0.2, 3: 0.3, 40: 0.8}[dims]
    labels, core = brute_dbscan(X, eps, 5, periodic=periodic)
    near = in_reach(new, X[core], eps, periodic=periodic)
    expected = np.where(near.any(axis=1), np.where(near, labels[core], 999).min(axis=1), -1)
    assert -1 in expected and expected.max() > 1

    model = mpi_cluster.DBSCAN(eps, periodic=periodic, comm=comm._mpi).fit(my_rows(X, comm))
    np.testing.assert_array_equal(model.labels_, my_rows(labels, comm))
    np.testing.assert_array_equal(model.predict(my_rows(new, comm)), my_rows(expected, comm))
    np.testing.assert_array_equal(model.predict(my_rows(X, comm)), model.labels_)


@pytest.mark.mpi
def test_rows_spread_unevenly_in_mixed_types():
    from mpi4py import MPI
    from sklearn.base import clone

    world, X = MPI.COMM_WORLD.Dup(), blobs().astype(np.float32)
    edges = [0, 0, *np.linspace(100, 600, world.size - 1).astype(int)[:-1], 600]
    rows = slice(*edges[world.rank : world.rank + 2])
    model = clone(mpi_cluster.DBSCAN(0.2, comm=world))
    mine = X[rows].astype(np.float64 if world.rank % 2 else np.float32)
    np.testing.assert_array_equal(model.fit_predict(mine), brute_dbscan(X, 0.2, 5)[0][rows])

    with pytest.raises(UserError, match="one rank's share"):
        pickle.loads(pickle.dumps(model)).predict(X)
    with pytest.raises(UserError, match="On rank 1"):
        model.fit([["a", "b"]] if world.rank == 1 else X)
    with pytest.raises(UserError, match="same columns"):
        model.fit(X[:, :1] if world.rank == 1 else X)
    with pytest.raises(UserError, match="same parameters"):
        model.set_params(eps=1 + world.rank).fit(X)
    with pytest.raises(UserError, match="eps must be"):
        model.set_params(eps=1 - world.rank).fit(X)


def test_fcho_takes_anyones_labels():
    X = np.random.default_rng(0).random((3000, 2))
    labels = (X[:, 0] * 4).astype(int) - 1
    tree = mpi_cluster.fcho(X, labels)
    assert tree.leaves.tolist() == [0, 1, 2]
    for names in (np.array([2, 5, 7, -3]), np.array([2.0, 5, 7e12, -1])):
        renamed = mpi_cluster.fcho(X, names[labels])
        assert renamed.leaves.tolist() == names[:3].tolist()
        np.testing.assert_array_equal(renamed.linkage, tree.linkage)
    with pytest.raises(UserError, match="whole numbers"):
        mpi_cluster.fcho(X, X[:, 0])


def test_pickle_clone_and_pipeline_need_no_mpi():
    code = """
        import pickle, sys
        sys.modules["mpi4py"] = None
        import numpy as np
        from sklearn.base import clone
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler
        from mpi_cluster import DBSCAN

        X = [[0, 0], [0, 1], [50, 50], [50, 51], [99, 0]]
        model = clone(make_pipeline(StandardScaler(), DBSCAN(0.2, min_samples=2)))
        print(model.fit_predict(X), model.predict([[50, 49]]))
        print(pickle.loads(pickle.dumps(model)).predict([[1, 0], [20, 20]]))
    """
    assert run_python(code) == "[ 0  0  1  1 -1] [1]\n[ 0 -1]\n"


@pytest.mark.parametrize("dims", [11, 64])
def test_ctrl_c_stops_a_long_fit(dims):
    X = np.random.default_rng(0).random((4_000_000 // dims, dims))
    model = mpi_cluster.DBSCAN((dims / 8) ** 0.5, min_samples=len(X))  # minutes of work
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.5)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(X)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert not hasattr(model, "labels_")


@pytest.mark.slow
def test_memory_stays_flat():
    code = """
        import warnings
        import numpy as np
        from mpi_cluster import DBSCAN
        from mpi_cluster.base.machine import peak_memory

        warnings.simplefilter("ignore")
        X = np.random.default_rng(0).random((100, 2))
        peaks = []
        for fits in (500, 10_000):
            for _ in range(fits):
                DBSCAN(0.1).fit(X)
            peaks.append(peak_memory())
        print(peaks[1] - peaks[0])
    """
    assert int(run_python(code)) < 1 << 20


def test_a_failed_refit_leaves_no_model():
    from sklearn.exceptions import NotFittedError

    model = mpi_cluster.DBSCAN(0.2).fit(blobs())
    with pytest.raises(UserError, match="NaN"):
        model.fit(np.full((9, 11), np.nan))
    with pytest.raises(NotFittedError):
        model.predict(np.zeros((9, 11)))


def test_editing_the_labels_does_not_change_predict():
    model = mpi_cluster.DBSCAN(0.2)
    labels = model.fit_predict(blobs())
    before, labels[:] = labels.copy(), 7
    np.testing.assert_array_equal(model.predict(blobs()), before)


@pytest.mark.parametrize("names", [("Longitude", "Latitude"), ("pickup_lon", "y"), ("x", "gpsLat")])
def test_longitude_first_is_refused(names):
    import pandas as pd

    frame, model = (
        pd.DataFrame([[8.5, 47.4]], columns=names),
        mpi_cluster.DBSCAN(metric="geographic"),
    )
    with pytest.raises(UserError, match="Swap them"):
        model.fit(frame)
    assert model.fit_predict(frame[list(names[::-1])]).tolist() == [-1]
