"""The edges of a minimum spanning tree for many columns, on cells.

One pass over the pairs lists each point's few nearest. Those lists give the core distances, the
climbs, and most of Borůvka's edges: a point searches again only when an edge beyond its list could
be its component's lightest. Every rank knows every basin's component.
"""

import numpy as np

from mpi_cluster.base.arrays import Array, Bools, Floats, Ints
from mpi_cluster.kernels.base.unionfind import lowest_connected
from mpi_cluster.kernels.wide.nearest import UNNAMED
from mpi_cluster.neighbours.wide.index import CellIndex, index_bytes
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.route import fetch

FEW_SETTLED = 1 / 4  # of the components: with fewer that know their lightest edge, the rest search
LIST_BYTES, SHARED_BYTES = 850, 4  # for each own point; and for every rank's


class Candidates:
    """Edges from this rank's points, by position, to others'. The calls come in this order.

    All are collective. A target is a point's id until `join`, and then its global basin.
    """

    def __init__(self, comm: Comm, index: CellIndex, cores: Floats, apart: float) -> None:
        """`cores` are reduced. No edge is as heavy as `apart`."""
        self._comm, self._index, self._apart = comm, index, apart
        self._cores, lists = cores, index.neighbours(comm)
        self._bounds = np.maximum(lists["reduced"][:, 0], cores)  # under all unlisted edges
        found = lists["name"] != UNNAMED
        weights = fetch(comm, index.starts, np.where(found, lists["name"], 0), cores)
        np.maximum(weights, lists["reduced"], out=weights)
        np.maximum(weights, cores[:, None], out=weights)
        found &= weights < apart
        self._sources = np.arange(len(cores), dtype=np.int32).repeat(found.sum(axis=1))
        self._targets, self._weights = lists["name"][found], weights[found]

    def climb(self) -> Array:
        """Each point's basin, numbered from 0 on this rank."""
        size, first = len(self._cores), self._index.first
        own = (self._targets >= first) & (self._targets < first + size)
        climbs = own & (self._weights <= self._cores[self._sources])
        targets = np.arange(size)
        targets[self._sources[climbs]] = self._targets[climbs] - first  # the nearest comes last
        return _numbered(lowest_connected(size, np.column_stack([np.arange(size), targets])))

    def join(self, basins: Ints, sizes: Ints) -> tuple[Ints, Floats]:
        """The edges between basins, the same on every rank.

        It takes the own points' global basins, and the sizes of all basins.
        """
        comm, self._basins = self._comm, basins
        labels = np.cumsum(sizes > 0, dtype=np.int32).clip(1) - 1  # each basin's component
        self._targets = fetch(comm, self._index.starts, self._targets, basins)
        all_ends, all_weights = [np.empty((0, 2), np.int64)], [np.empty(0)]
        while (count := int(labels.max()) + 1) > 1:
            own = labels[basins]
            self._keep(own[self._sources] != labels[self._targets])
            lightest = self._lightest(own, count)
            unsure = self._bounds < lightest[own]
            settled = comm.sum(np.bincount(own[unsure], minlength=count)) == 0
            largest, has_edge = np.bincount(labels, sizes).argmax(), lightest < self._apart
            if (settled & has_edge).sum() < FEW_SETTLED * (has_edge | ~settled).sum():
                self._search(own, lightest, np.flatnonzero(unsure & (own != largest)))
                lightest, spared = self._lightest(own, count), settled[largest]
                settled[:], settled[largest] = True, spared
            ends = self._ends(own, np.where(settled, lightest, np.inf))
            if not len(ends):
                break  # what is left is in other groups, or too far apart for float64
            all_ends.append(ends)
            all_weights.append(lightest[labels[ends[:, 0]]])
            labels = _numbered(lowest_connected(count, labels[ends].astype(np.int64)))[labels]
        return np.concatenate(all_ends), np.concatenate(all_weights)

    def _keep(self, kept: Bools) -> None:
        edges = np.flatnonzero(kept)
        self._sources, self._targets = self._sources[edges], self._targets[edges]
        self._weights = self._weights[edges]

    def _lightest(self, own: Array, count: int) -> Floats:
        """Of each component's known edges."""
        lightest = np.full(count, self._apart)
        np.minimum.at(lightest, own[self._sources], self._weights)
        return self._comm.min(lightest)

    def _ends(self, own: Array, weights: Floats) -> Ints:
        """For each component with an edge of its given weight, the basins at the ends of one."""
        comm, components = self._comm, own[self._sources]
        edges = np.flatnonzero(self._weights == weights[components])
        chosen = np.full(len(weights), -1)
        chosen[components[edges]] = edges
        winners = comm.max(np.where(chosen >= 0, comm.rank, -1))
        edges = chosen[winners == comm.rank]
        ends = np.column_stack([self._basins[self._sources[edges]], self._targets[edges]])
        return comm.concatenate(ends)

    def _search(self, own: Array, lightest: Floats, asking: Ints) -> None:
        """Find these points' lightest edges, or prove them heavier than their components'."""
        comm, index = self._comm, self._index
        job = index.searcher(1, mutual=not index.are_few(comm, len(asking)))
        caps = job.span(self._cores, own, lightest)
        limits = np.full(len(asking), self._apart)
        found = index.search(comm, job, index.tiles, asking, limits)[:, 0]
        proven = job.proven_by(comm.min(caps))[own[asking]]
        self._bounds[asking] = np.minimum(found["reduced"], proven)
        near = (found["name"] != UNNAMED) & (found["reduced"] < self._apart)
        targets = fetch(comm, index.starts, found["name"][near], self._basins)
        self._sources = np.append(self._sources, asking[near].astype(np.int32))
        self._targets = np.append(self._targets, targets)
        self._weights = np.append(self._weights, found["reduced"][near])


def bytes_per_point(dims: int, ranks: int) -> float:
    """An estimate of the peak beyond the points, for each own point of a rank."""
    return index_bytes(dims) + LIST_BYTES + SHARED_BYTES * ranks


def _numbered(roots: Array) -> Array:
    """From each item's lowest fellow, the number of its set."""
    return np.asarray((np.cumsum(roots == np.arange(len(roots)), dtype=np.int32) - 1)[roots])
