"""How the neighbourhoods of sampled points grow, from the nearest point to a whole cluster.

Copies of a point count once. The nearest neighbours are exact, and the farther ones are found among
ever fewer of the points, so the cost is nearly that of the first search however far they reach.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mpi_cluster.base.arrays import Floats, Ints, Points
from mpi_cluster.parallel.route import Route
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.distinct import Keyed
from mpi_cluster.points.index import Index

PROBES = 1024  # a median over them is good to about 1%
MOSTLY_DISTINCT = 0.8  # of the probes expected: 6 standard deviations under their number
NEIGHBOURS = 32  # in one search
THINNING = 8  # from one search to the next, whose 4th neighbour then stands for the 32nd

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
    radii: Floats  # by probe and size

    @classmethod
    def of(cls, cloud: Cloud, index: Index | None = None) -> "Neighbourhoods":
        """Collective. `index` is that of the cloud's own points, if there is one."""
        points, comm = Keyed.of(cloud), cloud.comm
        probes, copies = points.lowest(PROBES / cloud.total).distinct()
        if probes.cloud.total < MOSTLY_DISTINCT * min(PROBES, cloud.total):
            (points, copies), index = points.distinct(), None
            probes = points.lowest(PROBES / points.cloud.total)
            copies = copies[points.keys <= probes.keys.max(initial=0)]
        queries, distinct = comm.concatenate(probes.cloud.points), points.cloud.total
        sizes, reduced = [np.arange(1, NEIGHBOURS + 1)], [_nearest(points.cloud, queries, index)]
        thinning, known = THINNING, NEIGHBOURS // THINNING
        while sizes[-1][-1] < distinct:
            points = points.lowest(1 / thinning)
            sizes.append(thinning * sizes[0][known:])
            reduced.append(_nearest(points.cloud, queries)[:, known:])
            thinning *= THINNING
        radii = np.sqrt(np.maximum.accumulate(np.hstack(reduced), axis=1))
        return cls(
            distinct, _repeats(comm.concatenate(copies), radii), np.concatenate(sizes), radii
        )

    def holding(self, sizes: Ints) -> Floats:
        """The radius at which each probe has each number of points in reach."""
        return self.radii[:, np.searchsorted(self.sizes[:-1], sizes)]

    def typical_radius(self, size: float) -> float:
        """The median of `holding`, also between the sizes."""
        above = max(int(np.searchsorted(self.sizes[:-1], size)), 1)
        near = slice(above - 1, above + 1)
        return float(np.interp(size, self.sizes[near], np.median(self.radii[:, near], axis=0)))

    @cached_property
    def clumps(self) -> Clumps | None:
        """None where few neighbourhoods meet a gap.

        Among even points, each doubling of a neighbourhood widens it alike, in any dimension. At
        a gap, one doubling widens it more than two did, both at first and just before. Much of
        that comes in one leap, where a thin curve or a cluster's long tail widens it gradually.
        """
        sizes = LEAST_CLUMP << np.arange((self.distinct // LEAST_CLUMP).bit_length() - 1)
        if not len(sizes):
            return None
        radii, beyond = self.holding(sizes), self.holding(2 * sizes)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            steps = np.nan_to_num(beyond / radii, posinf=0)
            before = np.nan_to_num(radii / self.holding(sizes // 4), nan=1)
            usual = np.maximum(before, np.median(before, axis=0))
            gaps = steps > GAP_MARGIN * np.maximum(usual, usual[:, :1])
            gaps &= self._leaps(sizes) > GAP_MARGIN * np.sqrt(usual[:, :1])
            for ahead in range(1, 1 + FRINGE_DOUBLINGS):  # a far wider step ahead is the true gap
                gaps[:, :-ahead] &= np.square(steps[:, :-ahead]) > steps[:, ahead:]
        probes = np.flatnonzero(gaps.any(axis=1))
        if len(probes) <= TELLING_SHARE * len(gaps):
            return None
        first = gaps[probes].argmax(axis=1)
        size = np.quantile(sizes[first], FINEST_SHARE, method="lower")
        spacing = np.quantile(beyond[probes, first], FINEST_SHARE, method="lower")
        return Clumps(int(size), float(spacing), len(probes) / len(gaps))

    def _leaps(self, sizes: Ints) -> Floats:
        """From each size to twice that, the greatest widening between two entries of `radii`."""
        edges = np.flatnonzero(np.isin(self.sizes, [*sizes, 2 * sizes[-1]]))
        leaps = self.radii[:, 1 : edges[-1] + 1] / self.radii[:, : edges[-1]]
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


def _nearest(cloud: Cloud, queries: Points, index: Index | None = None) -> Floats:
    """The reduced distances to the NEIGHBOURS nearest points of all ranks, for shared queries."""
    comm, index = cloud.comm, index or Index(cloud.points, threads=cloud.threads)
    reduced = index.nearest(queries, NEIGHBOURS)[0]
    if comm.size == 1:
        return reduced
    route = Route(comm, np.arange(len(queries)) * comm.size // len(queries))
    by_rank = route.forward(reduced).reshape(comm.size, -1, NEIGHBOURS)
    return comm.concatenate(np.sort(np.hstack(list(by_rank)))[:, :NEIGHBOURS])
