"""Each cluster's densest member: the one whose nearest fellow members lie closest. Collective.

To ask that of every member would cost several times the clustering. So a large cluster is first
narrowed to the part round the densest member of a sample. In a short run, every pair is measured.
"""

from dataclasses import replace

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints, Points, places_in
from mpi_cluster.clusters.runs import ClusterRuns
from mpi_cluster.kernels.clusters.runs import SHORT_RUN, densest, distances
from mpi_cluster.neighbours.choice import domain_for, index_for
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.extra_axes import with_groups
from mpi_cluster.points.space import Space

NEIGHBOURS = 16  # with the member itself; in a smaller cluster, just over half of it
SAMPLED_MEMBERS = 4096  # of a larger cluster, so that a knot of 0.4% of it has NEIGHBOURS in there
DENSEST_PART = 128  # the part that is then searched in full holds so many of the sample
INDEXED_ROWS = 1 << 17  # on a rank, of the clusters that share one index; this bounds its memory
GOLDEN_32 = np.uint32(2654435769)  # 2^32 over the golden ratio, whose multiples spread evenly
UNIT_BITS = 40  # weights in a short run are summed as integers, with so many bits of fraction


def densest_rows(runs: ClusterRuns, embedded: Cloud, space: Space, weights: Floats | None) -> Ints:
    """The sliced table of their rows. `embedded` and `weights` are in the runs' order."""
    search = _Search(runs, embedded, space, None if weights is None else _relative(runs, weights))
    slots, places = np.concatenate([search.in_short_runs(), search.in_long_runs()], axis=1)
    return runs.sums.tabled(slots, search.rows[places].astype(np.int64), -1)


def _relative(runs: ClusterRuns, weights: Floats) -> Floats:
    """Weights with a mean of 1 in each cluster, so that their unit does not matter."""
    sums, weights = runs.sums, weights.clip(0)
    heaviest = np.zeros(sums.slot_count)
    np.maximum.at(heaviest, runs.spread(np.arange(sums.slot_count)), weights)
    heaviest = runs.spread(sums.share(sums.combine(heaviest, np.maximum)))
    weights = np.divide(weights, heaviest, out=np.ones(len(weights)), where=heaviest > 0)
    return np.asarray(weights / runs.spread(runs.means(weights, np.ones(sums.slot_count))))


class _Search:
    def __init__(
        self, runs: ClusterRuns, cloud: Cloud, space: Space, weights: Floats | None
    ) -> None:
        self._runs, self._cloud, self._space, self._weights = runs, cloud, space, weights
        self._metric = space.norm, space.axis_periods(cloud.dims), cloud.threads
        self.rows = runs.rows()

    def in_short_runs(self) -> tuple[Ints, Ints]:
        """Their slots, and the places of their densest members."""
        runs, weights = self._runs, None
        short = (runs.sums.held > 0) & (runs.sizes <= SHORT_RUN)
        needs = np.minimum(runs.sizes // 2 + 1, NEIGHBOURS) * short
        if self._weights is not None:
            units = np.ldexp(self._weights.clip(0, SHORT_RUN), UNIT_BITS)
            weights = np.ceil(units).astype(np.int64)
            needs <<= UNIT_BITS
        slots = np.flatnonzero(short)
        return slots, densest(self._cloud.points, runs.starts, needs, weights, *self._metric)[slots]

    def in_long_runs(self) -> tuple[Ints, Ints]:
        runs, comm, found = self._runs, self._cloud.comm, [np.empty(0, np.int64)]
        whole = np.flatnonzero((runs.sizes > SHORT_RUN) & (runs.sizes <= SAMPLED_MEMBERS))
        batches = -(-comm.most(runs.sums.held[whole].sum()) // INDEXED_ROWS)
        batch_of = runs.sums.clusters[whole] % max(batches, 1)
        for batch in range(batches):
            slots = whole[batch_of == batch]
            found.append(self._densest_of(places_in(runs.starts[slots], runs.sums.held[slots])))
        if comm.most(runs.sizes.max(initial=0)) > SAMPLED_MEMBERS:
            found.append(self._densest_of(self._densest_parts()))
        places = np.concatenate(found)
        return runs.run_of(places), places

    def _densest_of(self, places: Ints) -> Ints:
        return self._search(places, None if self._weights is None else self._weights[places])[0]

    def _densest_parts(self) -> Ints:
        """Of the large clusters. A heavy row is the likelier to be sampled, as its copies would."""
        runs, points, weights = self._runs, self._cloud.points, None
        large = runs.sizes > SAMPLED_MEMBERS
        rates = np.where(large, SAMPLED_MEMBERS / runs.sizes.clip(1), 0)
        draws = self.rows.astype(np.uint32) * GOLDEN_32
        if self._weights is None:
            sample = np.flatnonzero(draws < runs.spread(np.ldexp(rates, 32).astype(np.uint32)))
        else:
            chances = runs.spread(rates) * self._weights
            sample = np.flatnonzero(draws < np.ldexp(chances, 32))
            weights = chances[sample].clip(1)
        found, reach = self._search(sample, weights, DENSEST_PART)
        balls = runs.sums.tabled(runs.run_of(found), np.column_stack([reach, points[found]]), -1)
        balls = runs.sums.by_slot(balls)
        centres = np.ascontiguousarray(balls[:, 1:])
        reduced = distances(points, runs.starts, centres, *self._metric)
        return np.flatnonzero(reduced <= runs.spread(balls[:, 0]))

    def _search(
        self, places: Ints, weights: Floats | None, reaching: int = 0
    ) -> tuple[Ints, Floats]:
        """Of some members, the densest in each cluster; and how far it is to so many of them."""
        runs, slots = self._runs, self._runs.run_of(places)
        part = self._cloud_of(self._cloud.points.take(places, axis=0), weights)
        if not part.total:
            return places, np.empty(0)
        part, space = with_groups(part, self._space, runs.sums.clusters[slots])
        domain = domain_for(part, space, neighbours=NEIGHBOURS)
        index = index_for(domain)
        reduced = domain.to_rows(index.local.by_row(index.own_kth(part, NEIGHBOURS)))
        ties: list[Array] = [self.rows[places]]
        first = runs.sums.least(slots, reduced, *([] if weights is None else [-weights]), *ties)
        if not reaching:
            return places[first], reduced[first]
        return places[first], index.kth(self._cloud_of(part.points[first], None), reaching)

    def _cloud_of(self, points: Points, weights: Floats | None) -> Cloud:
        starts = self._cloud.comm.starts(len(points))
        return replace(self._cloud, points=points, starts=starts, weights=weights)
