"""DBSCAN's border rule for new points, after a fit that was handed to scikit-learn."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from mpi_cluster.base.arrays import NOISE, Ints

SEARCH_KEYWORDS = ("metric", "metric_params", "p", "algorithm", "leaf_size", "n_jobs")


def lowest_label_in_reach(
    queries: Any, core_rows: Ints, cores: Any, core_labels: Ints, search: dict[str, Any]
) -> Ints:
    """`search` holds the keywords of scikit-learn's `NearestNeighbors`."""
    from sklearn.neighbors import NearestNeighbors  # slow to load

    if not len(core_rows):
        return np.full(queries.shape[0], NOISE)
    if search["metric"] == "precomputed":
        in_reach = _columns_within(queries[:, core_rows], search["radius"])
    else:
        index = NearestNeighbors(**search).fit(cores)
        in_reach = index.radius_neighbors(queries, return_distance=False)
    return np.array([core_labels[found].min() if len(found) else NOISE for found in in_reach])


def _columns_within(distances: Any, radius: float) -> Iterable[Ints]:
    """For each row. In a sparse matrix, what is not stored is out of reach."""
    if not sparse.issparse(distances):
        return map(np.flatnonzero, distances <= radius)
    rows = map(slice, distances.indptr[:-1], distances.indptr[1:])
    return (distances.indices[row][distances.data[row] <= radius] for row in rows)
