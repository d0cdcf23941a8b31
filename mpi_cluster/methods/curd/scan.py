"""CURD's scan, with the same outcome on any number of ranks.

The paper visits the points in file order. Here they go by a hash of their coordinates, so the order
of the rows does not matter. A candidate stays on the rank that made it, and goes only to the blocks
that its ball reaches.
"""

from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Bools, Floats, Ints, Points
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.kernels.base.labels import fold_rows
from mpi_cluster.kernels.curd import balls
from mpi_cluster.kernels.points.hashing import first_equal, point_keys
from mpi_cluster.neighbours.probes import lowest_hashes
from mpi_cluster.parallel.order import in_ranges
from mpi_cluster.parallel.route import Route
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.index import Index

LEADING_ROWS = 1 << 16  # about so many go first, and leave few of the others uncovered
FIRST_BATCH = 1 << 13  # about so many points, which nothing covers yet
QUANTA_PER_RADIUS = 1 << 20  # leaves room in 64 bits to add up 2^42 points


class TooManyCandidates(Exception):
    """Raised on every rank alike."""


@dataclass(frozen=True)
class Candidates:
    """This rank's slice of them, in the order in which they were made."""

    radius: float
    places: Cloud
    counts: Ints  # of the points within the radius


def leading_rows(keys: Array, total: int) -> Ints:
    """The own points that go first, from the `point_keys` of all the own points."""
    return lowest_hashes(keys, LEADING_ROWS / total)


class Scanner:
    """Its methods are collective."""

    def __init__(self, domain: Domain, index: Index, origin: Floats, radius: float, most: int):
        self._domain, self._comm, self._own, self._most = domain, domain.cloud.comm, index, most
        self._radius, self._limit = radius, radius * radius
        self._quantum = radius / QUANTA_PER_RADIUS
        self._sums = None if index.tree is None else balls.Sums(index.tree, origin, self._quantum)

    def candidates(self, scans: int, leading: Ints) -> Candidates:
        """Each scan makes a candidate of each point that has none in reach, and counts for all."""
        domain, share = self._domain, min(LEADING_ROWS / self._domain.cloud.total, 1)
        means, hashes = self._cover(leading, self._most, share)
        births = np.zeros(len(means), np.uint8)  # the scan that made each
        for scan in range(1, scans + 1):
            covered = np.zeros(domain.owned, bool)
            totals, room = self._tally(means, covered), self._most - self._comm.total(len(means))
            added, drawn = self._cover(self._own.rows[np.flatnonzero(~covered)], room)
            totals = np.concatenate([totals, self._tally(added, covered)])
            used = np.flatnonzero(totals[:, -1])
            places, totals = np.vstack([means, added]).take(used, axis=0), totals.take(used, axis=0)
            hashes = np.append(hashes, drawn)[used]
            births = np.append(births, np.full(len(added), scan, np.uint8))[used]
            means = places + totals[:, :-1] / totals[:, -1:] * self._quantum
        return self._in_order(births, hashes, places, totals[:, -1])

    def label(self, references: Floats, clusters: Array) -> Array:
        """Each local row's cluster: that of any reference in reach."""
        rows, route = self._to_blocks(references)
        centres = self._index(route.forward(references.take(rows, axis=0))).tree
        colours, own = route.forward(clusters[rows].astype(np.int32)), self._own
        if own.tree is None or centres is None:
            return self._domain.to_rows(np.full(self._domain.owned, NOISE, np.int32))
        return self._domain.to_rows(
            own.by_row(balls.paint(own.tree, centres, colours, self._limit))
        )

    def _tally(self, places: Floats, covered: Bools) -> Ints:
        """For each place, the sums of its points' offsets, and then their number."""
        rows, route = self._to_blocks(places)
        arrived, width = route.forward(places.take(rows, axis=0)), places.shape[1] + 1
        centres, found = self._index(arrived).tree, np.zeros((len(arrived), width), np.int64)
        if self._sums is not None and centres is not None:
            found = balls.tally(self._sums, centres, arrived, self._limit, covered)
        totals = np.zeros((len(places), width), np.int64)
        fold_rows(totals, rows.astype(np.int64), route.back(found), np.add)
        return totals

    def _cover(self, rows: Array, room: int, share: float = 1) -> tuple[Floats, Array]:
        """Visit these own points in hash order. Gives those with no kept one in reach, and hashes.

        Their hashes are in the lowest `share` of all. The batches grow fourfold, so that earlier
        ones cover most of each.
        """
        domain, comm = self._domain, self._comm
        points = domain.points.take(rows, axis=0)
        hashes = point_keys(points, domain.cloud.threads)
        distinct = first_equal(points, hashes) == np.arange(len(rows))  # copies share a block
        rows, hashes = rows[distinct], hashes[distinct]
        del points
        batches = 1 + (comm.total(len(rows)) // FIRST_BATCH).bit_length() // 2
        starts = (share * 2.0**64 / 4.0 ** np.arange(batches - 1, 0, -1)).astype(np.uint64)
        batch_of = np.searchsorted(starts, hashes, side="right")
        chosen, near = np.zeros(len(rows), bool), [np.empty((0, domain.cloud.dims))]
        for batch in range(batches):
            waiting = np.flatnonzero(batch_of == batch)
            points = domain.points.take(rows[waiting], axis=0).astype(np.float64)
            free = self._index(np.vstack(near)).count_within(points, self._limit) == 0
            while comm.total(int(free.sum())):
                waiting, points = waiting[free], points[free]
                kept, free = self._decide(points, hashes[waiting])
                chosen[waiting[kept]] = True
                theirs = self._from_others(points[kept])[0]
                near += [points[kept], theirs]
                free[free] = self._index(theirs).count_within(points[free], self._limit) == 0
            if comm.total(int(np.count_nonzero(chosen))) > room:
                raise TooManyCandidates
        return domain.points[rows[chosen]].astype(np.float64), hashes[chosen]

    def _decide(self, points: Floats, hashes: Array) -> tuple[Bools, Bools]:
        """Which of these are kept, and which must wait to hear of earlier ones on other ranks."""
        theirs, their_hashes = self._from_others(points, hashes)
        order = np.argsort(np.append(hashes, their_hashes))  # no two are equal
        ordered = np.vstack([points, theirs]).take(order, axis=0)
        verdicts = np.zeros((2, len(order)), bool)
        if len(points) and (tree := self._index(ordered).tree) is not None:
            verdicts[:, order] = balls.spaced_rows(tree, ordered, order >= len(points), self._limit)
        return verdicts[0, : len(points)], verdicts[1, : len(points)]

    def _in_order(self, births: Array, hashes: Array, places: Floats, counts: Ints) -> Candidates:
        route = in_ranges(self._comm, births.astype(np.int64) << 56 | (hashes >> 8).view(np.int64))
        order = np.argsort(route.forward(hashes))
        order = order[np.argsort(route.forward(births)[order], kind="stable")]
        cloud = Cloud.of(
            route.forward(places).take(order, axis=0), self._comm, self._domain.cloud.threads
        )
        return Candidates(self._radius, cloud, route.forward(counts)[order])

    def _from_others(self, places: Floats, *columns: Array) -> list[Array]:
        """The other ranks' places that reach this block, and their columns."""
        rows, route = self._to_blocks(places, others=True)
        return [route.forward(each.take(rows, axis=0)) for each in (places, *columns)]

    def _to_blocks(self, places: Floats, others: bool = False) -> tuple[Array, Route]:
        """A row of `places` for each block that its ball reaches, and the route there."""
        domain = self._domain
        rows, ranks = domain.map.reached(
            domain.cloud, places, domain.space.reach(self._limit), others
        )
        return rows, Route(self._comm, ranks)

    def _index(self, points: Points) -> Index:
        return Index(points, threads=self._domain.cloud.threads)
