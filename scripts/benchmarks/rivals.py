"""Each peer, by its module's name: from a case to the call that is timed."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np

Work: TypeAlias = Callable[[], Any]
WARM_UP = 3000  # points


def _dbscan(case: Any) -> Work:
    fit, points = import_module("dbscan").DBSCAN, case.points.astype(np.float64)  # all it takes
    return lambda: fit(points, eps=case.eps, min_samples=case.min_samples)[0]


def _sklearn(case: Any) -> Work:
    from sklearn.cluster import DBSCAN

    keys = {"min_samples": case.min_samples, "n_jobs": -1, **case.keys}
    return lambda: DBSCAN(case.eps, **keys).fit_predict(case.points)


def _quitefastmst(case: Any) -> Work:
    """The spanning tree's weight. Its M, like fast_hdbscan's min_samples, leaves the point out."""
    tree = import_module("quitefastmst").mst_euclid
    return lambda: tree(case.points, M=case.min_samples - 1)[0].sum(dtype=np.float64)


def _fast_hdbscan(case: Any) -> Work:
    size = case.min_samples
    model = import_module("fast_hdbscan").HDBSCAN(min_cluster_size=size, min_samples=size - 1)
    model.fit(case.points[:WARM_UP])  # compiles it
    return lambda: model.fit(case.points).labels_


def _evoc(case: Any) -> Work:
    model = import_module("evoc").EVoC()
    model.fit(case.points[:WARM_UP])  # compiles it
    return lambda: model.fit_predict(case.points)


RIVALS: dict[str, Callable[[Any], Work]] = {
    "dbscan": _dbscan,
    "sklearn": _sklearn,
    "quitefastmst": _quitefastmst,
    "fast_hdbscan": _fast_hdbscan,
    "evoc": _evoc,
}
