"""Holds a fitted DBSCAN against the definition at a sample of its rows, by brute force.

It sees wrong cores, split clusters, wrong borders and wrong numbering, but not two clusters wrongly
merged: for that the peers suite compares every label with scikit-learn's.
"""

from typing import Any

import numpy as np

from mpi_cluster.base.arrays import Array

EARTH_RADIUS = 6_371_008.8
VALUES_CHECKED = 300_000_000
MOST_ROWS = 200


def fault_in(model: Any, points: Array, weights: Array | None = None) -> str | None:
    labels, core = model.labels_, np.zeros(len(points), bool)
    core[model.core_sample_indices_] = True
    highest = np.maximum.accumulate(labels[core])
    if (np.diff(highest, prepend=-1) > 1).any() or (labels[core] < 0).any():
        return "clusters are not numbered by their first core"
    count = min(max(VALUES_CHECKED // points.size, 4), MOST_ROWS)
    rows = np.random.default_rng(0).integers(len(points), size=count)
    return fault_at(rows, model, points, labels, core, weights)


def fault_at(
    rows: Array, model: Any, points: Array, labels: Array, core: Array, weights: Array | None = None
) -> str | None:
    """Of the points, only those within reach of these rows are needed."""
    columns = np.ascontiguousarray(points.T, np.float64)
    if model.metric == "cosine":
        columns /= np.linalg.norm(columns, axis=0)
    for row in rows:
        near = _in_reach(model, columns, row)
        weight = np.count_nonzero(near) if weights is None else weights[near].sum()
        reached = labels[near & core]
        if core[row] != (weight >= model.min_samples_):
            return f"core status of row {row}"
        if labels[row] != (reached.min() if len(reached) else -1):
            return f"label of row {row}"
        if core[row] and (reached != labels[row]).any():
            return f"a cluster is split at row {row}"
    return None


def _in_reach(model: Any, columns: Array, row: int) -> Any:
    if model.metric == "cosine":
        return 1 - columns[:, row] @ columns <= model.eps_
    if model.metric == "geographic":
        latitude, longitude = np.radians(columns)
        across = (
            np.cos(latitude) * np.cos(latitude[row]) * np.sin((longitude - longitude[row]) / 2) ** 2
        )
        half_chord = np.sqrt(np.sin((latitude - latitude[row]) / 2) ** 2 + across)
        return half_chord <= np.sin(model.eps_ / EARTH_RADIUS / 2)
    total = np.zeros(columns.shape[1])
    for column in columns:
        gap = np.abs(column - column[row])
        if model.periodic:
            gap = np.minimum(gap, model.periodic - gap)
        if model.metric == "chebyshev":
            np.maximum(total, gap, out=total)
        else:
            total += gap * gap if model.metric == "euclidean" else gap
    return total <= model.eps_ * (model.eps_ if model.metric == "euclidean" else 1)
