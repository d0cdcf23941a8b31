"""Repeats the paper's pass until one tree is left.

Where that pass merges too little, the trees most alike in D_2 and D_10 merge whatever their union
looks like: within their groups while any group has two, so that kinds stay apart to the end.
"""

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints, starts_of
from mpi_cluster.kernels.fcho.unions import merge_sketches, union_dimensions
from mpi_cluster.methods.fcho import rules
from mpi_cluster.methods.fcho.dimensions import Shapes
from mpi_cluster.methods.fcho.rules import PAIRS
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.points.index import Index
from mpi_cluster.points.space import Space

NEIGHBOURS = 8  # the partners that a cluster tries in a large group
LEAST_PROGRESS = 8  # a pass should make one merge for so many trees, or passes would be many


class Forest:
    """A tree lives in the row of its first leaf. `shapes` is used up.

    Each rank of `comm` holds the whole forest, and measures a share of the unions. Collective.
    """

    def __init__(self, comm: Comm, shapes: Shapes, threads: int) -> None:
        self._comm, self._shapes, self._threads = comm, shapes, threads
        count = len(shapes.sizes)
        self._rows = np.arange(count)  # of the trees so far
        self._nodes = np.arange(count)  # each row's number in the linkage matrix
        self._leaf_counts = np.ones(count)
        # A union's own dimensions tell more of its members' spacing than of their kind, so trees
        # are grouped by the mean over their points of their leaves' dimensions.
        self._kinds = shapes.dimensions.copy()

    def grow(self) -> Floats:
        """The linkage matrix. The i-th of a pass's m merges has height: earlier passes + i / m."""
        links = [np.empty((0, 4))]
        while len(self._rows) > 1:
            pairs, unions = self._choose()
            heights = len(links) - 1 + np.arange(1, len(pairs) + 1) / len(pairs)
            nodes = np.sort(self._nodes[pairs], axis=1)
            self._merge(pairs, unions)
            links.append(np.column_stack([nodes, heights, self._leaf_counts[pairs[:, 0]]]))
        return np.concatenate(links)

    def _choose(self) -> tuple[Ints, Floats]:
        """The next pass's pairs in order, and their unions' dimensions."""
        shapes, kinds = self._shapes, self._kinds[self._rows]
        epsilon = rules.thresholds(kinds)
        pairs = self._candidates(rules.groups(kinds, epsilon))
        grouped = len(pairs) > 0 and len(kinds) > 3  # three trees are always one group
        if len(pairs) == 0:
            pairs = self._candidates(np.zeros(len(kinds), np.int64))
        mine = self._share(pairs)
        unions = union_dimensions(shapes.sketches, mine, *self._frames(mine)[2:], self._threads)
        unions = self._comm.concatenate(unions)
        allowed, shifts = rules.judge(shapes.dimensions[pairs], unions, epsilon)
        chosen = np.flatnonzero(allowed)[rules.disjoint(pairs[allowed], shifts[allowed])]
        wanted = max(1, len(kinds) // LEAST_PROGRESS)
        if len(chosen) < wanted or not grouped:
            differences = np.abs(self._kinds[pairs[:, 0]] - self._kinds[pairs[:, 1]])
            chosen = rules.disjoint(pairs, differences[:, PAIRS:].sum(axis=1))[: 2 * wanted - 1]
        return pairs[chosen], unions[chosen]

    def _candidates(self, group: Ints) -> Ints:
        """Distinct pairs of rows, lower first, that share a group and are near in space or D_2."""
        rows = self._rows[np.lexsort((self._kinds[self._rows, PAIRS], group))]
        codes, count = [], len(self._nodes)
        for members in np.split(rows, starts_of(np.bincount(group))[1:-1]):
            partners = members[self._nearest(members)]
            for a, b in (members[:, None], partners), (members[:-1], members[1:]):
                codes.append((np.minimum(a, b) * count + np.maximum(a, b))[a != b])
        ordered = np.sort(np.concatenate(codes))  # np.unique hashes, which is far slower
        return np.column_stack(np.divmod(ordered[np.diff(ordered, prepend=-1) > 0], count))

    def _nearest(self, members: Ints) -> Ints:
        if len(members) <= NEIGHBOURS + 1:
            return np.arange(len(members))[None]
        shapes = self._shapes
        middles = shapes.lower[members] / 2 + shapes.upper[members] / 2
        np.mod(middles, shapes.periods, out=middles, where=np.isfinite(shapes.periods))
        periods = tuple(shapes.periods) if np.isfinite(shapes.periods).any() else None
        index = Index(middles, Space("chebyshev", periods), self._threads)
        return self._comm.concatenate(index.nearest(self._share(middles), NEIGHBOURS + 1)[1])

    def _share(self, rows: Array) -> Array:
        comm = self._comm
        return rows if comm.size == 1 else np.array_split(rows, comm.size)[comm.rank]

    def _frames(self, pairs: Ints) -> tuple[Floats, Floats, Floats, Floats]:
        """Each union's corners, and its members' offsets and sides as shares of it."""
        shapes = self._shapes
        lower, upper = shapes.lower[pairs] / 2, shapes.upper[pairs] / 2  # halves cannot overflow
        for axis in np.flatnonzero(np.isfinite(shapes.periods)):
            period, middles = shapes.periods[axis], lower[..., axis] + upper[..., axis]
            shifts = period / 2 * np.round((middles[:, 1] - middles[:, 0]) / period)
            lower[:, 1, axis] -= shifts
            upper[:, 1, axis] -= shifts
        low, high = np.minimum(lower[:, 0], lower[:, 1]), np.maximum(upper[:, 0], upper[:, 1])
        whole = np.where(high > low, high - low, 1)[:, None]
        return 2 * low, 2 * high, (lower - low[:, None]) / whole, (upper - lower) / whole

    def _merge(self, pairs: Ints, unions: Floats) -> None:
        shapes, (kept, absorbed) = self._shapes, pairs.T
        shapes.lower[kept], shapes.upper[kept], offsets, sides = self._frames(pairs)
        merge_sketches(shapes.sketches, pairs, offsets, sides, self._threads)
        shapes.dimensions[kept] = unions
        shapes.sizes[kept] += shapes.sizes[absorbed]
        share = (shapes.sizes[absorbed] / shapes.sizes[kept])[:, None]
        self._kinds[kept] += share * (self._kinds[absorbed] - self._kinds[kept])
        self._leaf_counts[kept] += self._leaf_counts[absorbed]
        self._nodes[kept] = 2 * len(self._nodes) - len(self._rows) + np.arange(len(pairs))
        self._rows = np.setdiff1d(self._rows, absorbed, assume_unique=True)
