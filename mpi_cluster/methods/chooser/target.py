"""The labels of the tested peaks, and how well others agree with them. All here is collective."""

from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Floats, Ints
from mpi_cluster.clusters.clarity import Doubt, clarity_of, tell
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.rand_index import adjusted_rand_index
from mpi_cluster.clusters.sums import ClusterSums
from mpi_cluster.methods.hdbscan.condensed import CondensedTree
from mpi_cluster.methods.peaks.background import Background
from mpi_cluster.methods.peaks.doubts import doubts_of, speck_beside_one
from mpi_cluster.methods.peaks.outputs import clustering_of
from mpi_cluster.methods.peaks.scales import most_persistent, scales_of
from mpi_cluster.methods.peaks.survey import Survey
from mpi_cluster.methods.peaks.terrain import Terrain
from mpi_cluster.methods.peaks.tuning import FEW, best_summits, is_large
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import MANY_COLUMNS, Space

SAMPLE = 1 << 11  # points, which tell a Rand index to about 0.01
OF_EACH, MOST_ADDED = 8, 1 << 15  # points of each cluster, however small; and of all together
KEYS = 2.0**62  # every tie key is under this
WEIGHT_UNITS = 2.0**40  # the weights are whole numbers of these, whose sums no order changes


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
    dimension: float
    saddle: float  # the least distance at which two peaks join
    smallest: int  # of the peaks, in points
    root_sum: int  # of their sizes
    stands_out: bool
    only_duplicates: bool  # nothing stands out, and the rows are copies of a few points
    doubts: list[Doubt]

    @classmethod
    def of(cls, cloud: Cloud, space: Space) -> tuple["Target", Survey, Terrain]:
        """Of an embedded cloud; with what it was made from, which is large."""
        survey, comm = Survey(cloud, space), cloud.comm
        with cloud.log.stage("choose"):
            # With many columns, more neighbours cost much, and only merge the clusters.
            wide = cloud.dims >= MANY_COLUMNS and is_large(survey)
            summits = survey.summits(FEW) if wide else best_summits(survey)
            summits = summits.as_prominent_as(most_persistent(scales_of(summits)).prominence)
            background = Background.of(summits)
        found, terrain = clustering_of(background, 1), summits.terrain
        with cloud.log.stage("choose"):
            domain, local, keys = survey.domain, survey.index.local, terrain.keys()
            labels = local.by_position(domain.to_owners(found.labels, np.maximum))
            sums = ClusterSums(cloud, labels, found.count)
            sizes = np.append(sums.by_slot(sums.sizes()), cloud.total).clip(1)
            of_each = min(OF_EACH, MOST_ADDED / max(found.count, 1))
            shares = np.clip(of_each / sizes, min(SAMPLE / survey.points, 1), 1)[sums.slots]
            taken = np.flatnonzero(keys <= shares * KEYS)
            _, firsts, places = np.unique(keys[taken], True, True)
            totals = np.zeros(len(firsts), np.int64)
            np.add.at(totals, places, 1 if local.weights is None else local.weights[taken])
            positions, marks = taken[firsts], np.full(len(labels), -1, np.int32)
            marks[taken] = comm.before(len(firsts)) + places
            marks = domain.to_rows(local.by_row(marks))
            # The duplicates of one point must not decide for all the other points.
            masses = np.minimum(totals, OF_EACH * terrain.unit) / max(survey.index.total, 1)
            weights = comm.concatenate(masses / shares[positions])
            labels = comm.concatenate(labels[positions].astype(np.int64))
            if not background.is_found:  # strays may as well be in the clusters
                weights[labels == NOISE] = 0
            saddles = terrain.tree.birth[summits.held]
            stands_out = found.count > (0 if background.is_found else 1)
            target = cls(
                comm,
                positions,
                np.flatnonzero(marks >= 0),
                marks[marks >= 0],
                comm.concatenate(keys[positions]),
                labels,
                np.rint(weights * WEIGHT_UNITS),
                terrain.relief.facts["dimension"],
                float(comm.min(np.array([saddles.min(initial=np.inf)]))[0]),
                summits.smallest,
                _root_sum(cloud, ClusterSums(cloud, found.labels, found.count).sizes()),
                stands_out,
                not stands_out and survey.census.distinct**2 <= cloud.total,
                doubts_of(cloud, background, found),
            )
        return target, survey, terrain

    def take(self, by_position: Array) -> Array:
        return self.comm.concatenate(by_position[self.positions])

    def names(self, tree: CondensedTree, by_node: Array) -> Ints:
        """For the sample, the name that `by_node` gives each one's node."""
        return self.comm.concatenate(by_node[tree.clusters[self.positions]])

    def agreement(self, labels: Ints) -> float:
        """The adjusted Rand index of the sample's `labels`, with noise as one class."""
        together = adjusted_rand_index(self.labels, labels, self.weights)
        if self.weights[self.labels == NOISE].any() or not (labels == NOISE).any():
            return together
        # With no background, that class would pass for a cluster that has been lost whole.
        apart = np.where(labels == NOISE, NOISE - np.arange(len(labels)), labels)
        return min(together, adjusted_rand_index(self.labels, apart, self.weights))

    def labels_in(self, found: Clustering) -> Ints:
        labels = np.full(len(self.labels), NOISE, np.int64)
        np.maximum.at(labels, self.places, found.labels[self.rows])
        return self.comm.max(labels)

    def _share_kept(self, labels: Ints) -> float:
        """Of the peaks, those that have a cluster of their own with most of their points."""
        members = (self.labels != NOISE) & (self.weights > 0)
        pairs, places = np.unique(np.c_[self.labels, labels][members], axis=0, return_inverse=True)
        peaks = np.unique(pairs[:, 0], return_inverse=True)[1]
        shared = np.bincount(places, self.weights[members])
        owners = pairs[2 * shared > np.bincount(peaks, shared)[peaks], 1]
        return len(np.unique(owners[owners != NOISE])) / (int(peaks.max(initial=0)) + 1)

    def judge(self, cloud: Cloud, found: Clustering, missed: str) -> float:
        """Tells the clarity of the labels, and returns it. `missed` says why they may differ."""
        if self.only_duplicates:
            cloud.log.note("The points lie in only a few places, each of which is taken alone.")
            return float(found.count > 1)
        labels, sizes = self.labels_in(found), ClusterSums(cloud, found.labels, found.count).sizes()
        agreement = max(self.agreement(labels), 0)
        if self.stands_out:  # pairs of points hardly tell of a small peak that is lost or shattered
            whole = self.root_sum / max(_root_sum(cloud, sizes), 1)
            agreement = min(agreement, self._share_kept(labels) ** 2, whole)
        doubts = [*self.doubts, Doubt(1 - agreement, missed)]
        if found.count > 1:
            doubts.append(speck_beside_one(cloud, sizes))
        tell(cloud.log, found.count, doubts)
        return clarity_of(doubts)


def _root_sum(cloud: Cloud, sizes: Array) -> int:
    """The sum of the roots of all ranks' `sizes`, which grows with each cut."""
    return cloud.comm.total(int(np.sqrt(sizes).round().sum()))
