"""How the neighbourhoods of sampled points grow, from the nearest point to a whole cluster.

Copies of a point count once. The nearest neighbours are exact, and the farther ones are found among
ever fewer of the points, so the cost is nearly that of the first search however far they reach.
"""

from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints, Points
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.domain.queries import ask
from mpi_cluster.kernels.points.copies import first_with_key, point_keys
from mpi_cluster.parallel.order import to_rank_0
from mpi_cluster.points.index import Index

PROBES = 1024  # a median over them is good to about 1%
MOSTLY_DISTINCT = 0.8  # of the probes expected: 6 standard deviations under their number
NEIGHBOURS = 32  # in one search
THINNING = 8  # from one search to the next, whose 4th neighbour then stands for the 32nd
FEW = 2048  # points, which every rank holds and searches for its own probes

ODD_PILES = 0.01  # the share of the points that may be fill values, or clusters of one value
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
        cls, domain: Domain, index: Index | None = None, keys: Array | None = None
    ) -> "Neighbourhoods":
        """Collective. `index` and `keys` are those of the domain's own points, if at hand."""
        comm, threads, distinct = domain.cloud.comm, domain.cloud.threads, domain.cloud.total
        points, keys = domain.points, point_keys(domain.points, threads) if keys is None else keys
        rows = lowest_keys(keys, PROBES / distinct)
        firsts, copies = _first_copies(keys[rows])
        probes = points[rows[firsts]]
        if comm.total(len(probes)) < MOSTLY_DISTINCT * min(PROBES, distinct):
            firsts, copies = _first_copies(keys)
            points, keys, index = points.take(firsts, axis=0), keys[firsts], None
            distinct = comm.total(len(points))
            rows = lowest_keys(keys, PROBES / distinct)
            probes, copies = points[rows], copies[rows]
        sizes, radii = _radii(domain, probes, points, keys, index, distinct)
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
    domain: Domain, probes: Points, points: Points, keys: Array, index: Index | None, distinct: int
) -> tuple[Ints, Floats]:
    """The sizes, and by own probe the radius that holds each."""
    comm, threads, known = domain.cloud.comm, domain.cloud.threads, NEIGHBOURS // THINNING
    sizes, levels = [np.arange(1, NEIGHBOURS + 1)], [points]
    while sizes[-1][-1] < distinct:
        rows = lowest_keys(keys, 1 / THINNING ** len(levels))
        sizes.append(THINNING ** len(levels) * sizes[0][known:])
        keys = keys[rows]
        levels.append(levels[-1].take(rows, axis=0))
    reduced: list[Floats] = []
    for level in reversed(levels):  # each search bounds the next, which has its points and more
        if comm.size > 1 and comm.total(len(level)) <= FEW:
            found = Index(comm.concatenate(level)).nearest(probes, NEIGHBOURS)[0]
        else:
            own = index if index and level is points else Index(level, threads=threads)
            found = _nearest(domain, own, probes, reduced[0][:, -1] if reduced else np.inf)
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
    if len(copies) < 2 * LEAST_CLUMP:  # too few for two clumps, so the piles are the clusters
        return 1.0
    if np.isclose(radii[:, 1], radii[:, 2], TIED, 0).mean() > 0.5:
        # Rounded values fill a lattice, where piles are density. Only the sparsest tell of repeats.
        return float(np.quantile(copies, ODD_PILES, method="lower"))
    usual = np.minimum(copies, np.quantile(copies, 1 - ODD_PILES, method="lower"))
    return int(np.square(usual).sum()) / int(usual.sum())


def lowest_keys(keys: Array, share: float) -> Ints:
    """The rows in that lowest share of all possible keys, whatever their order or rank."""
    return np.arange(len(keys)) if share >= 1 else np.flatnonzero(keys < np.uint64(share * 2**64))


def _first_copies(keys: Array) -> tuple[Ints, Ints]:
    """The first row of each key, and its number of rows. Copies of a point share a block."""
    copies = np.bincount(first_with_key(keys))
    rows = np.flatnonzero(copies)
    return rows, copies[rows]


def _nearest(domain: Domain, index: Index, probes: Points, bounds: Floats | float) -> Floats:
    """The reduced distances from this rank's probes to the NEIGHBOURS nearest of all ranks."""
    reduced, asker = index.nearest(probes, NEIGHBOURS)[0], domain.cloud
    if asker.comm.size == 1:
        return reduced

    def answer(queries: Points, bounds: Floats) -> list[Array]:
        """Only for those with any point in bounds: in many columns, a far search is slow."""
        found = np.full((len(queries), NEIGHBOURS), np.inf)
        near = np.flatnonzero(index.kth(queries, 1, bounds) < bounds)
        found[near] = index.nearest(queries[near], NEIGHBOURS)[0]
        return [found]

    bounds = np.minimum(reduced[:, -1], np.nextafter(bounds, np.inf))
    pairs = domain.map.reached(asker, probes, domain.space.reach(bounds), others=True)
    for rows, (found,) in ask(asker, pairs, answer, probes, bounds):
        answers, places = np.nonzero(found < reduced[rows, -1:])
        bettered = np.unique(rows[answers])
        owners = np.append(bettered.repeat(NEIGHBOURS), rows[answers])
        values = np.append(reduced[bettered], found[answers, places])
        order = np.lexsort((values, owners))
        starts = np.searchsorted(owners[order], bettered)
        reduced[bettered] = values[order[starts[:, None] + np.arange(NEIGHBOURS)]]
    return reduced
