"""What a sample of the distinct points tells of their copies, weights and rounding."""

import math
from functools import cached_property

import numpy as np

from mpi_cluster.base.arrays import Floats
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.neighbours.choice import may_use_cells
from mpi_cluster.neighbours.probes import Probes, lowest_hashes
from mpi_cluster.points.index import Index
from mpi_cluster.points.rounding import lattice_steps

SAMPLE_POINTS, SAMPLE_VALUES = 1 << 13, 1 << 19  # the most, since every rank holds them
QUERIES = 512  # a quantile over them is off by about 2% of the points
MANY_NEIGHBOURS = 40  # from here the tree would count copies singly for longer than a census takes
MANY_COPIES = 1.5  # cells measure every pair between two points' copies, since all of those tie
ORDINARY = 0.95  # of the points: the few that are heavier do not set the typical weight


def compacted(domain: Domain, neighbours: int, census: "Census | None" = None) -> Domain:
    """`Domain.distinct`, where that pays in a search for so many `neighbours`. Collective."""
    if may_use_cells(domain.space.measured(domain.cloud.dims)):
        return domain.distinct(if_over=MANY_COPIES)
    if census is None and neighbours <= MANY_NEIGHBOURS:
        return domain
    return domain.distinct() if (census or Census(domain)).usual_copies > 1 else domain


class Census:
    """The same on every rank. Every method is collective."""

    def __init__(self, domain: Domain) -> None:
        self._space = domain.space
        comm, hashes = domain.cloud.comm, domain.hashes
        size = max(min(SAMPLE_POINTS, SAMPLE_VALUES // domain.cloud.dims), QUERIES)
        share = min(size / domain.cloud.total, 1)
        while True:  # copies of a point have one hash, and lie on one rank
            rows = lowest_hashes(hashes, share)
            keys, firsts, places = np.unique(hashes[rows], return_index=True, return_inverse=True)
            if share == 1 or comm.total(len(keys)) >= size // 2:
                break
            share = min(4 * share, 1)
        masses, shift = domain.masses
        weights = copies = np.bincount(places, minlength=len(keys))
        if masses is not None:
            weights = np.zeros(len(keys), np.int64)
            np.add.at(weights, places, masses[rows])
        tallies = np.column_stack([keys.view(np.int64), copies, weights])
        keys, copies, weights = comm.concatenate(tallies).T
        order = np.argsort(keys.view(np.uint64))
        self.points = comm.concatenate(domain.vectors.take(rows[firsts]).plain())[order]
        self.probes = Probes.shared(domain.cloud, self.points[:QUERIES])
        self.distinct = round(len(order) / share)  # exact for a small input
        copies, weights = copies[order], weights[order]
        self.usual_copies = int(np.quantile(copies, 0.5, method="lower"))
        self.typical_weight = self.usual_copies * _typical(np.ldexp(weights, -shift) / copies)
        self.typical_total = _typical(np.ldexp(weights, -shift))  # of a point with all its copies

    @cached_property
    def steps(self) -> Floats:
        """For each column, a little over the step that it was rounded to; or 0."""
        steps = lattice_steps(self.points)
        steps[self._space.measured(len(steps)) :] = 0
        return steps

    @cached_property
    def resolution(self) -> float:
        """The distance across one cell of the lattice that the columns were rounded to; or 0."""
        steps = self.steps
        reduced = Index(np.zeros((1, len(steps))), self._space).nearest(steps[None], 1)[0]
        return float(self._space.distance(reduced)[0, 0])

    @cached_property
    def gaps(self) -> Floats:
        """From the probes to the nearest of the sample, where that is neither 0 nor infinite."""
        reduced = Index(self.points, self._space).nearest(self.points[:QUERIES], 2)[0][:, 1]
        return self._space.distance(reduced[(reduced > 0) & (reduced < self._space.apart)])


def _typical(weights: Floats) -> float:
    """The weight that one row counts for in a density's scatter, after Kish."""
    if not weights.any():
        return 1.0
    if weights.min() == weights.max():
        return float(weights[0])
    most = np.quantile(weights[weights > 0], ORDINARY, method="lower")
    shares = np.minimum(weights / most, 1)
    return float(most * math.fsum(shares**2) / math.fsum(shares))
