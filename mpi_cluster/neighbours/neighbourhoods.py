"""How the neighbourhoods of sampled points grow, from the nearest point to a whole cluster.

Copies of a point count once. The nearest neighbours are exact, and the farther ones are found among
ever fewer of the points, so the cost is nearly that of the first search however far they reach.
"""

from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints, Points
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.neighbours.probes import lowest_hashes
from mpi_cluster.neighbours.tree import TreeIndex
from mpi_cluster.parallel.order import to_rank_0
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.index import Index

PROBES = 1024  # a median over them is good to about 1%
MOSTLY_DISTINCT = 0.8  # of the probes expected: 6 standard deviations under their number
NEIGHBOURS = 32  # in one search
THINNING = 8  # from one search to the next, whose 4th neighbour then stands for the 32nd
FEW = 2048  # points, which every rank holds and searches for its own probes

ODD_REPEATS = 0.01  # the share of the points that may be fill values, or clusters of one value
TIED = 0.01  # distances as close as this are equal but for float32's rounding

LEAST_CLUMP = 16  # among fewer points, chance makes gaps
SPECK_SHARE = 1 / 4  # of a small clump's points: fewer are no cluster beside it
GAP_MARGIN = 1.25  # with it, chance makes a gap for about one probe in a hundred
FRINGE_DOUBLINGS = 3  # before a gap, in which a clump's thinning fringe can look like one
# The share of the points whose gaps set the scale: a minority may, but not a few odd places.
TELLING_SHARE = 1 / 8
FINEST_SHARE = 1 / 32  # of those points, whose clumps may be smaller and closer still


@dataclass(frozen=True)
class Clumps:
    """The finest groups of points that have gaps between them."""

    size: int  # distinct points: the smaller clumps hold from this many to twice as many
    spacing: float  # from a point of one to the next, where they are closest
    share: float  # of the points that are in clumps


@dataclass(frozen=True)
class Neighbourhoods:
    """The same on every rank, for any order of the rows."""

    distinct: int  # points; or the rows, if few of them repeat
    copies: float  # the rows that stand for one observation
    sizes: Ints  # ascending from 1, the probe itself
    typical: Floats  # for each size, the median over the probes of the radius that holds it
    clumps: Clumps | None  # None where few neighbourhoods meet a gap
    probes: Points  # the sampled points, in any order

    @classmethod
    def of(
        cls, domain: Domain, index: TreeIndex | None = None, hashes: Array | None = None
    ) -> "Neighbourhoods":
        """Collective. `index` and `hashes` are the domain's, if at hand."""
        comm, distinct = domain.cloud.comm, domain.cloud.total
        hashes = domain.hashes if hashes is None else hashes
        rows = lowest_hashes(hashes, PROBES / distinct)
        _, firsts, copies = np.unique(hashes[rows], return_index=True, return_counts=True)
        rows = rows[firsts]
        if comm.total(len(rows)) < MOSTLY_DISTINCT * min(PROBES, distinct):
            domain, index = domain.distinct(), None
            hashes, distinct = domain.hashes, comm.total(domain.owned)
            rows = lowest_hashes(hashes, PROBES / distinct)
            copies = domain.copies[rows]
        probes = domain.points[rows]
        sizes, radii = _radii(domain, probes, hashes, index, distinct)
        route, found = to_rank_0(comm, len(probes)), None
        radii, copies, probes = (route.forward(each) for each in (radii, copies, probes))
        if comm.rank == 0:
            typical, clumps = np.median(radii, axis=0), _clumps(distinct, sizes, radii)
            found = cls(distinct, _repeats(copies, radii), sizes, typical, clumps, probes)
        found = comm.broadcast(found)
        assert found is not None
        return found

    def typical_radius(self, size: float) -> float:
        """`typical`, also between the sizes."""
        above = max(int(np.searchsorted(self.sizes[:-1], size)), 1)
        near = slice(above - 1, above + 1)
        return float(np.interp(size, self.sizes[near], self.typical[near]))


def _radii(
    domain: Domain, probes: Points, hashes: Array, index: TreeIndex | None, distinct: int
) -> tuple[Ints, Floats]:
    """The sizes, and by own probe the radius that holds each."""
    comm, known = domain.cloud.comm, NEIGHBOURS // THINNING
    sizes, levels = [np.arange(1, NEIGHBOURS + 1)], [domain]
    while sizes[-1][-1] < distinct:
        rows = lowest_hashes(hashes, 1 / THINNING ** len(levels))
        sizes.append(THINNING ** len(levels) * sizes[0][known:])
        hashes = hashes[rows]
        levels.append(levels[-1].part(rows))
    asker = Cloud.of(probes, comm, domain.cloud.threads)
    reduced: list[Floats] = []
    for level in reversed(levels):  # each search bounds the next, which has its points and more
        if comm.size > 1 and comm.total(level.owned) <= FEW:
            found = Index(comm.concatenate(level.points)).nearest(probes, NEIGHBOURS)[0]
        else:
            own = index if index and level is domain else TreeIndex(level)
            found = own.nearest(asker, NEIGHBOURS, reduced[0][:, -1] if reduced else np.inf)[0]
        reduced.insert(0, found)
    joined = np.hstack([reduced[0], *(each[:, known:] for each in reduced[1:])])
    return np.concatenate(sizes), np.sqrt(np.maximum.accumulate(joined, axis=1))


def _clumps(distinct: int, probed: Ints, reaches: Floats) -> Clumps | None:
    """From the radii, `reaches`, that hold each `probed` size.

    Among even points, each doubling of a neighbourhood widens it alike, in any dimension. At
    a gap, one doubling widens it more than two did, both at first and just before. Much of
    that comes in one leap, where a thin curve or a cluster's long tail widens it gradually.
    """

    def holding(sizes: Ints) -> Floats:
        return reaches[:, np.searchsorted(probed[:-1], sizes)]

    sizes = LEAST_CLUMP << np.arange((distinct // LEAST_CLUMP).bit_length() - 1)
    if not len(sizes):
        return None
    radii, beyond = holding(sizes), holding(2 * sizes)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        steps = np.nan_to_num(beyond / radii, posinf=0)
        before = np.nan_to_num(radii / holding(sizes // 4), nan=1)
        usual = np.maximum(before, np.median(before, axis=0))
        gaps = steps > GAP_MARGIN * np.maximum(usual, usual[:, :1])
        gaps &= _leaps(sizes, probed, reaches) > GAP_MARGIN * np.sqrt(usual[:, :1])
        for ahead in range(1, 1 + FRINGE_DOUBLINGS):  # a far wider step ahead is the true gap
            gaps[:, :-ahead] &= np.square(steps[:, :-ahead]) > steps[:, ahead:]
    probes = np.flatnonzero(gaps.any(axis=1))
    if len(probes) <= TELLING_SHARE * len(gaps):
        return None
    first = gaps[probes].argmax(axis=1)
    size = np.quantile(sizes[first], FINEST_SHARE, method="lower")
    spacing = np.quantile(beyond[probes, first], FINEST_SHARE, method="lower")
    return Clumps(int(size), float(spacing), len(probes) / len(gaps))


def _leaps(sizes: Ints, probed: Ints, reaches: Floats) -> Floats:
    """From each size to twice that, the greatest widening between two probed sizes."""
    edges = np.flatnonzero(np.isin(probed, [*sizes, 2 * sizes[-1]]))
    leaps = reaches[:, 1 : edges[-1] + 1] / reaches[:, : edges[-1]]
    return np.asarray(np.maximum.reduceat(leaps, edges[:-1], axis=1))


def _repeats(copies: Ints, radii: Floats) -> float:
    """The factor by which repeated rows raise the variance of a count. From the probes."""
    if len(copies) < 2 * LEAST_CLUMP:  # too few for two clumps, so duplicates are the clusters
        return 1.0
    if np.isclose(radii[:, 1], radii[:, 2], TIED, 0).mean() > 0.5:
        # On a lattice of rounded values, duplicates are density. Only the sparsest tell of repeats.
        return float(np.quantile(copies, ODD_REPEATS, method="lower"))
    usual = np.minimum(copies, np.quantile(copies, 1 - ODD_REPEATS, method="lower"))
    return int(np.square(usual).sum()) / int(usual.sum())
