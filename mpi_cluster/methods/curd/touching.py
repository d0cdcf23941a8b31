"""Which candidates' balls touch. They are dealt into blocks once, for any choice of references."""

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Ints
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.domain.halo import Block
from mpi_cluster.domain.merge import cluster_keys, number_in_order
from mpi_cluster.methods.curd.scan import Candidates
from mpi_cluster.methods.dbscan.driver import dbscan
from mpi_cluster.parallel.route import Route
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.index import Index
from mpi_cluster.points.space import EUCLIDEAN

# Two balls that share a point must touch, however the distances round.
TOUCHING = 4 * (1 + 1e-9)


class Touching:
    """Every method is collective. References are the candidates with `threshold` points."""

    def __init__(self, candidates: Candidates) -> None:
        self._cloud = candidates.places
        self._limit = TOUCHING * candidates.radius * candidates.radius
        reach = EUCLIDEAN.reach(self._limit)
        self._block = block = Block(Domain(self._cloud, EUCLIDEAN, reach), reach)
        own = block.domain.to_owners(candidates.counts)
        self._counts = np.append(own, block.to_halo(own[block.shared]))

    def clusters(self, threshold: float) -> tuple[Array, int]:
        """Each candidate's cluster of touching references, or NOISE; and the clusters' count."""
        pieces, keys = self._link(threshold)
        numbers, count = number_in_order(self._cloud.comm, self._cloud.starts, keys)
        return self._block.domain.to_rows(np.append(numbers, NOISE).astype(np.int32)[pieces]), count

    def sizes(self, threshold: float, masses: Array) -> Ints:
        """At each cluster's first reference, the sum of its references' `masses`; elsewhere 0."""
        cloud, block, (pieces, keys) = self._cloud, self._block, self._link(threshold)
        sums = np.bincount(pieces[: block.owned] + 1, block.domain.to_owners(masses), len(keys) + 1)
        route = Route.to_holders(cloud.comm, cloud.starts, keys)
        rows, sums = route.forward(keys) - cloud.first_row, route.forward(sums[1:].astype(float))
        return np.bincount(rows, sums, len(cloud.points)).astype(np.int64)

    def lone_counts(self, threshold: float) -> Ints:
        """Those of this block's candidates that are no references, and touch none."""
        block, dense = self._block, self._counts >= threshold
        others = np.flatnonzero(~dense[: block.owned])
        index = Index(block.points[dense], threads=self._cloud.threads)
        lone = index.count_within(block.points[others], self._limit) == 0
        return np.asarray(self._counts[others[lone]])

    def _link(self, threshold: float) -> tuple[Array, Ints]:
        """Each candidate's piece of a cluster in this block, and each piece's cluster key."""
        block, rows = self._block, np.flatnonzero(self._counts >= threshold)
        pieces, keys = np.full(len(self._counts), NOISE, np.int32), rows
        if len(rows):
            references = Cloud.of(block.points.take(rows, axis=0), threads=self._cloud.threads)
            found = dbscan(references, EUCLIDEAN, self._limit, 1)
            pieces[rows], keys = found.labels, np.full(found.count, len(pieces))
            np.minimum.at(keys, found.labels, rows)
        if self._cloud.comm.size > 1:
            keys = cluster_keys(block, keys, pieces[block.shared], pieces[block.owned :])
        return pieces, keys
