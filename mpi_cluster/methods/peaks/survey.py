"""Terrains of the points' own density, on HDBSCAN's exact tree."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cache, partial

import numpy as np

from mpi_cluster.base.arrays import Bools, Floats
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.methods.hdbscan.condensed import condense
from mpi_cluster.methods.hdbscan.spanning import span
from mpi_cluster.methods.peaks.density import FEWEST, Density
from mpi_cluster.methods.peaks.ladder import Ladder, flatten_duplicates
from mpi_cluster.methods.peaks.summits import Summits
from mpi_cluster.methods.peaks.terrain import Terrain
from mpi_cluster.neighbours.census import Census, compacted
from mpi_cluster.neighbours.choice import domain_for, index_for
from mpi_cluster.neighbours.probes import Probes
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space
from mpi_cluster.points.weights import MORE_THAN_ALL

WIDER = 4  # times the neighbours: the scale at which paths lead round a sparse place, or do not
LEAST_DISPERSION = 0.25  # on a perfect lattice, the bar is still over a STEP
ABOVE_USUAL = 200  # the log density of level 0, over that of the usual point
APART = 16  # bunches that are so many times their own size apart are near-copies


class Survey:
    """An embedded cloud, indexed once for any number of terrains. Every method is collective."""

    def __init__(self, cloud: Cloud, space: Space, neighbours: int = 0) -> None:
        """`neighbours` is the most that will be asked for, if that is known."""
        domain = domain_for(cloud, space, neighbours=neighbours)
        with cloud.log.stage("index"):
            self.census = census = Census(domain)
            self.domain = compacted(domain, neighbours, census)
            self.index = index_for(self.domain)
        self.cloud, self._radii = cloud, cache(partial(census.probes.radii, self.index))
        # The copies of a point count as one heavier point, unless they are all that there is.
        self._weight, self.points = census.typical_total, census.distinct
        self.resolution = float(census.steps.max())  # shorter distances tell of rounding
        if census.distinct < 3 * FEWEST and census.usual_copies >= FEWEST:
            self._weight = census.typical_weight / census.usual_copies
            self.points, self.resolution = cloud.total, 0

    def fitting(self, neighbours: Sequence[int]) -> list[int]:
        """Those that leave room for two clusters and some other points; or else a smaller one."""
        return [k for k in neighbours if 3 * k <= self.points] or [min(max(self.points // 2, 2), 3)]

    def summits(self, k: int) -> Summits:
        """The tested peaks of a `terrain`, whose stages are not logged."""
        return Summits.beyond_chance(self.terrain(k, quiet=True))

    def terrain(self, k: int, quiet: bool = False) -> Terrain:
        """With `k` typical points in a neighbourhood. If `quiet`, its stages are not logged."""
        index, weight = self.index, self.weight_of(k)
        cloud = replace(self.cloud, log=RunLog()) if quiet else self.cloud
        enough = index.units(weight) <= index.total
        graph = span(cloud, index, weight if enough else self.weight_of(1))
        with cloud.log.stage("condense"):
            # Half a neighbourhood, and three points to have a contrast, make the least branch.
            least = index.units(self.weight_of(min(max(k // 2, 3), k)))
            tree = condense(self.domain, index, graph, least if enough else MORE_THAN_ALL)
            del graph
            if not enough:
                tree.exits[:] = np.inf
            density = self.density(k)
            ladder = density.ladder
            levels, saddles = ladder.level_of(tree.exits), ladder.level_of(tree.birth)
            flatten_duplicates(tree, levels, saddles, ladder.level_of(np.array([ladder.usual]))[0])
        unit = self._weight / float(index.weight_of(np.ones(1))[0])
        return Terrain(self.domain, index, tree, density, levels, saddles, k, unit)

    def weight_of(self, points: int) -> float:
        """Half a point short, so that rounding never asks for one more."""
        return (points - 0.5) * self._weight

    def density(self, k: int) -> Density:
        """The dimensions are from how a radius grows with its points, after Levina and Bickel."""
        many = max(min(k, self.points), FEWEST)
        columns = self.domain.space.measured(self.cloud.dims)
        growth, expected, spread = self._growth(many // 2, many)
        dimension, dispersion = float(columns), 1.0
        if growth.any():
            mean = math.fsum(growth.tolist()) / len(growth)
            dimension = min(max(expected / mean, 0.5), columns)
            deviation = math.sqrt(math.fsum(((growth - mean) ** 2).tolist()) / len(growth))
            dispersion = max(deviation / mean * expected / spread, LEAST_DISPERSION)
        growth, expected, _ = self._growth(many, max(min(WIDER * many, self.points), many))
        median = float(np.median(growth)) if len(growth) else 0
        width = min(max(expected / median, 1), columns) if median > 0 else columns
        radii = self.radii(many)
        radii = radii[(radii > 0) & (radii < np.inf)]
        usual = float(np.median(radii)) if len(radii) else 0
        lowest = (usual or 1) * math.exp(-ABOVE_USUAL / max(dimension, 1))
        ladder = Ladder(max(lowest, self.resolution, np.finfo(float).tiny), dimension, usual)
        return Density(ladder, k, width, dispersion, self.weight_of(k))

    def _growth(self, few: int, many: int) -> tuple[Floats, float, float]:
        """The probes' log ratios of two radii; and their mean and deviation on an even line."""
        near, far = self.radii(few), self.radii(many)
        telling, terms = (near > 0) & (far < np.inf), 1 / np.arange(few - 1, many - 1)
        growth = np.log(far[telling]) - np.log(near[telling])
        return growth, math.fsum(terms), math.sqrt(math.fsum(terms**2))

    def near_copies(self) -> int:
        """About how many near-copies the usual point has, such as repeated measurements."""
        for size in (8, 4, 2):
            growth = self._growth(size, 2 * size)[0]
            if len(growth) and np.median(growth) > math.log(APART):
                return size
        return 1

    def windows(self, count: int, size: int, middle: int) -> tuple["Survey", Bools]:
        """Of the `size` points round each of `count` probes, which every rank then has alone.

        With it, by position, whether a point is among the `middle` nearest to a probe. Those that
        tie at either limit are left out, so the order of the rows plays no part. What is estimated
        from the probes stays that of the whole, and so stays collective.
        """
        index, comm, whole = self.index, self.cloud.comm, self.domain
        asker = Probes.shared(self.cloud, self.census.points[:count]).asker
        ids = np.arange(index.first, index.first + whole.owned)
        reduced, found = map(comm.concatenate, index.nearest(asker, size, rows=ids))
        taken, inner = (np.unique(found[reduced < reduced[:, [k - 1]]]) for k in (size, middle))
        own = taken[(taken >= index.first) & (taken < index.first + len(ids))] - index.first
        part = copy(self)
        part.cloud = Cloud.of(comm.concatenate(whole.vectors.take(own).plain()))
        if index.weights is not None:
            weights = comm.concatenate(index.weight_of(index.weights[own]))
            part.cloud = replace(part.cloud, weights=weights.astype(np.float64))
        part.domain = domain_for(part.cloud, whole.space)
        part.index = index_for(part.domain)
        return part, part.index.local.by_position(part.domain.to_owners(np.isin(taken, inner)))

    def radii(self, points: int) -> Floats:
        """Within which the probes have so many typical points."""
        return self._radii(self.weight_of(points))
