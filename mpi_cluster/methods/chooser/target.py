"""The labels of the tested peaks, and how well others agree with them. All here is collective."""

import math
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, Context
from functools import cached_property

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Floats, Ints
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.clusters.clarity import Doubt, clarity_of, tell
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.sums import ClusterSums
from mpi_cluster.methods.hdbscan.condensed import CondensedTree
from mpi_cluster.methods.hdbscan.spanning import Spanning, span
from mpi_cluster.methods.peaks.doubts import doubts_of, speck_beside_one
from mpi_cluster.methods.peaks.outputs import clustering_of
from mpi_cluster.methods.peaks.scales import most_persistent, scales_of
from mpi_cluster.methods.peaks.survey import Survey
from mpi_cluster.methods.peaks.tuning import FEW, best_summits, is_large
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import MANY_COLUMNS, Space

SAMPLE = 1 << 11
OF_EACH = 8  # points of each cluster, however small, unless the clusters are very many
NEIGHBOURS = (4, 8, 16, 32)  # each costs a tree, so a large input gets only one number
KEYS = 2.0**62  # every tie key is under this
MOST_WEIGHT = 2.0**61  # that a key takes
DIGITS = 4


@dataclass(frozen=True)
class Target:
    """A weighted sample of the distinct points, the same on every rank but for its first fields."""

    comm: Comm
    positions: Ints  # in this rank's index
    rows: Ints  # this rank's that are in the sample,
    places: Array  # and where
    keys: Ints  # to break ties by
    labels: Ints
    weights: Floats
    neighbours: int  # of the peaks
    dimension: float
    saddle: float  # the least distance at which two peaks join
    smallest: int  # of the peaks, in points
    stands_out: bool
    are_piles: bool  # nothing stands out, and the rows are copies of a few points
    doubts: list[Doubt]

    @classmethod
    def of(cls, cloud: Cloud, space: Space) -> tuple["Target", Survey]:
        """Of an embedded cloud."""
        survey, comm = Survey(cloud, space), cloud.comm
        with cloud.log.stage("choose"):
            # With many columns, more neighbours cost much, and only merge the clusters.
            wide = cloud.dims >= MANY_COLUMNS and is_large(survey)
            summits = survey.summits(FEW) if wide else best_summits(survey)
            if least := most_persistent(scales_of(summits)).prominence:
                summits = summits.as_prominent_as(least)
        found, terrain = clustering_of(summits, 1), summits.terrain
        with cloud.log.stage("choose"):
            domain, local, keys = survey.domain, survey.index.local, terrain.keys()
            labels = local.by_position(domain.to_owners(found.labels, np.maximum))
            sums = ClusterSums(cloud, labels, found.count)
            sizes = np.append(sums.by_slot(sums.sizes()), cloud.total).clip(1)
            of_each = min(OF_EACH, 16 * SAMPLE / max(found.count, 1))
            shares = np.clip(of_each / sizes, min(SAMPLE / survey.points, 1), 1)[sums.slots]
            taken = np.flatnonzero(keys <= shares * KEYS)
            _, firsts, places = np.unique(keys[taken], True, True)
            totals = np.zeros(len(firsts), np.int64)
            np.add.at(totals, places, 1 if local.weights is None else local.weights[taken])
            positions, marks = taken[firsts], np.full(len(labels), -1, np.int32)
            marks[taken] = comm.before(len(firsts)) + places
            marks = domain.to_rows(local.by_row(marks))
            # A pile of copies must not decide for all the other points.
            masses = np.minimum(totals, OF_EACH * terrain.unit) / max(survey.index.total, 1)
            weights = comm.concatenate(masses / shares[positions])
            labels = comm.concatenate(labels[positions].astype(np.int64))
            if not found.facts["background"]:  # strays may as well be in the clusters
                weights[labels == NOISE] = 0
            saddles = terrain.tree.birth[summits.held]
            stands_out = found.count > (0 if found.facts["background"] else 1)
            target = cls(
                comm,
                positions,
                np.flatnonzero(marks >= 0),
                marks[marks >= 0],
                comm.concatenate(keys[positions]),
                labels,
                np.rint(weights * 2.0**40),  # whole numbers, whose sums no order changes
                terrain.neighbours,
                terrain.relief.facts["dimension"],
                float(comm.min(np.array([saddles.min(initial=np.inf)]))[0]),
                summits.smallest,
                stands_out,
                not stands_out and survey.census.distinct**2 <= cloud.total,
                doubts_of(cloud, summits, found),
            )
        return target, survey

    def take(self, by_position: Array) -> Array:
        return self.comm.concatenate(by_position[self.positions])

    def names(self, tree: CondensedTree, by_node: Array) -> Ints:
        """For the sample, the name that `by_node` gives each one's node."""
        return self.comm.concatenate(by_node[tree.clusters[self.positions]])

    def agreement(self, labels: Ints) -> float:
        """The adjusted Rand index of the sample's `labels`, with noise as one class."""
        if self.weights[self.labels == NOISE].any() or not (labels == NOISE).any():
            return self._rand_index(labels)
        # With no background, that class would pass for a cluster that has been lost whole.
        apart = np.where(labels == NOISE, NOISE - np.arange(len(labels)), labels)
        return min(self._rand_index(labels), self._rand_index(apart))

    def _rand_index(self, labels: Ints) -> float:
        ours, theirs = self._own_pairs, self._pairs(labels)
        both = self._pairs(labels * (self.labels.max(initial=0) + 2) + self.labels)
        room = (ours + theirs) / 2 - ours * theirs
        return (both - ours * theirs) / room if room > 0 else 1.0

    @cached_property
    def _own_pairs(self) -> float:
        return self._pairs(self.labels)

    def _pairs(self, names: Ints) -> float:
        """The share of all pairs that have one name."""
        sums = np.bincount(np.unique(names, return_inverse=True)[1], self.weights)
        # In order of size, since the names depend on the ranks.
        return float(np.sort(np.square(sums / max(self.weights.sum(), 1))).cumsum()[-1])

    def agreement_of(self, found: Clustering) -> float:
        labels = np.full(len(self.labels), NOISE, np.int64)
        np.maximum.at(labels, self.places, found.labels[self.rows])
        return self.agreement(self.comm.max(labels))

    def judge(self, cloud: Cloud, found: Clustering, missed: str) -> float:
        """Tells the clarity of the labels, and returns it. `missed` says why they may differ."""
        if self.are_piles:
            cloud.log.note("The points lie in only a few places, each of which is taken alone.")
            return float(found.count > 1)
        doubts = [*self.doubts, Doubt(1 - max(self.agreement_of(found), 0), missed)]
        if found.count > 1:
            sizes = ClusterSums(cloud, found.labels, found.count).sizes()
            doubts.append(speck_beside_one(cloud, sizes))
        tell(cloud.log, found.count, doubts)
        return clarity_of(doubts)


def min_samples_to_try(survey: Survey, if_one: int) -> list[float]:
    wanted = survey.fitting([if_one] if is_large(survey) else NEIGHBOURS)
    return sorted({in_weight(survey, k) for k in wanted})


def in_weight(survey: Survey, points: int) -> float:
    """A min_samples that stands for so many typical points."""
    return as_min_samples(survey.weight_of(points))


def two_rows(survey: Survey) -> float:
    """A size that a repeated point reaches."""
    row = survey.census.typical_weight / survey.census.usual_copies
    return fraction if (fraction := as_min_samples(1.5 * row)) < 1 else 2


def as_min_samples(weight: float) -> float:
    """The next value up that the key takes: a whole number, or a short fraction."""
    return (
        fraction
        if 0 < (fraction := rounded_up(weight)) < 1
        else math.ceil(np.clip(weight, 1, MOST_WEIGHT))
    )


def rounded_up(value: float) -> float:
    """To as many digits as one would type. Its square is finite."""
    return float(Context(DIGITS, ROUND_CEILING).create_decimal(repr(min(value, 1e150))))


def quiet_span(survey: Survey, min_samples: float) -> Spanning:
    """Its stages are part of choosing."""
    index = survey.index
    enough = index.units(min_samples) <= index.total
    return span(replace(survey.cloud, log=RunLog()), index, min_samples if enough else 1)
