"""The labels that a finished fit gives new points."""

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Floats
from mpi_cluster.clusters.prediction import Fit
from mpi_cluster.methods.hdbscan.outputs import TABLE, root_reach
from mpi_cluster.neighbours.choice import domain_for, index_for
from mpi_cluster.parallel.route import fetch
from mpi_cluster.points.cloud import Cloud

TREE_COLUMNS = tuple(f"{TABLE}/{name}" for name in ("label", "birth", "death"))


class NearestMember:
    """A point takes its nearest fitted point's label, if it would join before that cluster's birth.

    A fitted point is its own nearest and has its own core distance, so it gets its own label.
    """

    def __init__(self, fit: Fit, reaches: Floats, k: float, alpha: float = 1) -> None:
        """`reaches` has, by label, the highest level at which a point is in that cluster."""
        domain = domain_for(fit.cloud, fit.space)
        self._index, self._k, self._alpha = index_for(domain), k, alpha
        self._rows, self._starts = domain.rows(), fit.cloud.starts
        self._labels, self._reaches = fit.labels, np.append(reaches, -1)

    def labels_of(self, cloud: Cloud) -> Array:
        space, alpha = self._index.space, self._alpha
        cores, nearest, rows = self._index.kth_and_first(cloud, self._k, self._rows)
        labels = fetch(cloud.comm, self._starts, rows, self._labels)
        if alpha != 1:
            cores *= space.reduced(alpha)
        levels = space.distance(np.maximum(cores, nearest)) / alpha
        return np.where(levels <= self._reaches[labels], labels, NOISE)


def cluster_reaches(fit: Fit) -> Floats:
    """Collective."""
    comm, epsilon = fit.cloud.comm, fit.values["cluster_selection_epsilon"]
    label, birth, death = (fit.tables[name] for name in TREE_COLUMNS)
    rows = np.flatnonzero(label != NOISE)
    roots = birth[rows] == np.inf  # with groups, there is one for each
    reaches = np.where(roots, root_reach(death[rows], epsilon), np.nextafter(birth[rows], 0))
    return np.asarray(comm.concatenate(reaches)[np.argsort(comm.concatenate(label[rows]))])
