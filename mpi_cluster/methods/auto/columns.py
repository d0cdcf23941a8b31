"""Whether a column of a few values, such as a count or a code, is all that parts the clusters."""

from collections.abc import Sequence

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Floats
from mpi_cluster.clusters.clarity import Doubt
from mpi_cluster.points.index import Index
from mpi_cluster.points.space import Space

SAME_VALUE = 0.9  # of the pairs within a cluster, that have one value in such a column
FEWEST_PAIRS = 16  # that tell such a share
MOST_TRIED = 4  # columns, since each costs a search


def made_by_one_column(points: Floats, labels: Array, names: Sequence[str]) -> list[Doubt]:
    """From a sample, in an order that has nothing to do with the points' places."""
    points, labels = points[labels != NOISE], labels[labels != NOISE]
    order = np.argsort(labels, kind="stable")
    pairs = np.flatnonzero(np.diff(labels[order]) == 0)
    if len(pairs) < FEWEST_PAIRS or points.shape[1] < 2:
        return []
    within = (points[order[pairs]] == points[order[pairs + 1]]).mean(axis=0)
    by_chance = (points[1:] == points[:-1]).mean(axis=0)
    # A column that is nearly constant is nearly so in each cluster too.
    axes = np.flatnonzero(1 - within < (1 - SAME_VALUE) * (1 - by_chance))
    doubts = []
    for axis in axes[:MOST_TRIED] if len(axes) < points.shape[1] else ():
        # Without it, does a point's nearest neighbour have another value as often as any does?
        others, column = np.delete(points, axis, axis=1), points[:, axis]
        nearest = Index(others, Space()).nearest(others, 2)[1]
        mixed = (column[nearest] != column[:, None]).any(axis=1).mean() / (1 - by_chance[axis])
        name = names[axis] if names else f"column {axis}"
        reason = (
            f"Each cluster has one value of {name}, and the other columns do not part them: that "
            "column alone makes the clusters. Leave it out, or make it the group."
        )
        doubts.append(Doubt(min(float(mixed), 1), reason))
    return doubts
