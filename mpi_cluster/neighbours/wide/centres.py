"""The cells' centres: random points, more for the clumps that those miss, and one k-means step.

Only speed depends on them, so they may differ with the number of ranks.
"""

import math

import numpy as np

from mpi_cluster.base.arrays import Array, Floats
from mpi_cluster.kernels.points.sorting import sort_points
from mpi_cluster.kernels.wide import placing
from mpi_cluster.kernels.wide.float32_space import Float32Space
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.points.index import Index
from mpi_cluster.points.space import NORMS, Space
from mpi_cluster.points.vectors import Vectors

FIRST_CENTRES = 0.7  # times the root of the points: the cost of centres then balances that of cells
LEAST_CELL = 64  # points, on average
SAMPLED, LEAST_SAMPLED = 1 / 16, 6  # of the points; and for each of the first centres
LEAST_PICKED = 16  # strays at a time
STRAY = 0.7  # of the usual distance between centres: a point so far from all is in no clump yet
REMOTE = 100  # times the distance of the nearest few: a point so far out would blur in float32
# A tree cuts about so many axes, and looks at what is within so many times the nearest's distance
# along them. Cells look at every centre. So the tree is quicker up to so many values of the sample
# there for each centre, or for a handful of its points, as on a path.
TREE_AXES, TREE_REACH, TREE_VALUES, HANDFUL = 12, 2.5, 3.4, 12
TREE_COLUMNS = 250  # the most
TREE_WRAPPING = 4  # times as long, it takes to search across periodic edges; cells hardly mind
PROBES = 32  # centres, whose median settles a choice that only speed depends on
USUAL = 0.9  # of the points are this near their centres, where a search starts


class Centres:
    """Collective, and the same on every rank."""

    def __init__(
        self, comm: Comm, vectors: Vectors, space32: Float32Space, origin: Floats, threads: int
    ) -> None:
        self._comm, self._vectors, self._space32 = comm, vectors, space32
        self._origin, self._threads = origin, threads
        self._random = np.random.default_rng(comm.rank)
        self._total = total = comm.total(len(vectors))
        first = math.ceil(FIRST_CENTRES * math.sqrt(total))
        share = min(max(SAMPLED, LEAST_SAMPLED * first / total), 1)
        count = math.ceil(share * len(vectors))
        self._sample = np.sort(self._random.choice(len(vectors), count, False)).astype(np.int32)
        self.points = self._pick(self._sample, first)
        self._cells, self._distances = self._nearest(self._sample, self.points, np.inf)

    def suit_a_tree(self) -> bool:
        """Whether few of the sample are near most centres, along the axes that a tree would cut.

        Near is a few times as far as the nearest.
        """
        comm, (centres, dims) = self._comm, self.points.shape
        if dims > TREE_COLUMNS:
            return False
        slowness = dims if self._space32.periods is None else TREE_WRAPPING * dims
        few = max(int(TREE_VALUES * centres / slowness), HANDFUL)
        nearest, others = np.full(len(self.points), np.inf, np.float32), self._distances > 0
        np.minimum.at(nearest, self._cells[others], self._distances[others])
        probes = slice(None, None, len(nearest) // PROBES + 1)
        axes = np.argsort(np.ptp(self.points / 2, axis=0))[-TREE_AXES:]
        runs = self._vectors.pieces(len(self._sample))
        seen = np.concatenate([self._vectors.exact(self._sample[run])[:, axes] for run in runs])
        periods = None if self._space32.periods is None else tuple(self._space32.periods[axes])
        tree = Index(seen, Space(NORMS[self._space32.norm], periods))
        distances = self._space32.reach(tree.nearest(self.points[probes, axes], few)[0])
        near = distances <= TREE_REACH * comm.min(nearest[probes])[:, None]
        return bool(np.median(comm.sum(near.sum(axis=1))) < few)

    def improve(self) -> tuple[float, float]:
        """Gives the usual distance of a point from its centre, and that beyond which it strays.

        The first centre is then the strays' own, if there are clumps for them to stray from.
        """
        comm, far, first = self._comm, self._stray_distance(), len(self.points)
        clump = 1 / SAMPLED  # the strays that one more centre takes, as far as is known
        while clump and len(self.points) < self._total / LEAST_CELL:
            clump = self._gather_strays(far, clump, first)
        strays = self._distances > far
        if 0 < comm.total(int(strays.sum())) < comm.total(len(strays)) / 2:
            self.points = np.concatenate([self._origin[None], self.points])
            self._cells = np.where(strays, 0, self._cells + 1)
        else:
            far = math.inf
        self._move_to_means(first=int(far < math.inf))
        order = sort_points(self.points, None, self._space32.norm, 0, 0, 1)[1]
        self.points = self.points[np.insert(order[order > 0], 0, 0)]
        return self._quantile(self._distances, USUAL), far

    def _pick(self, rows: Array, count: int) -> Floats:
        """So many of all ranks' rows, at random."""
        starts = self._comm.starts(len(rows))
        edges = starts * min(count, starts[-1]) // max(starts[-1], 1)
        chosen = self._random.choice(rows, np.diff(edges)[self._comm.rank], False)
        return self._comm.concatenate(self._vectors.exact(chosen))

    def _nearest(self, rows: Array, centres: Floats, guess: float) -> tuple[Array, Array]:
        return placing.nearest_centres(
            self._space32, self._vectors, rows, centres, self._origin, guess, self._threads
        )

    def _offsets(self, vectors: Vectors, rows: Array, cells: Array) -> tuple[Array, Array]:
        residuals = np.empty((len(rows), self._space32.width), np.float32)
        lengths = np.empty(len(rows), np.float32)
        placing.fill_residuals(
            self._space32, vectors, rows, cells, self.points, residuals, lengths, self._threads
        )
        return residuals, lengths

    def _quantile(self, values: Array, share: float) -> float:
        """The greatest of the ranks' own."""
        own = np.sort(values)[int(share * len(values))] if len(values) else 0
        return float(self._comm.max(np.array([own], np.float64))[0])

    def _stray_distance(self) -> float:
        rows = np.arange(len(self.points), dtype=np.int32)
        between = self._offsets(Vectors(self.points), rows, rows[::-1].copy())[1]
        nearest = self._quantile(self._distances[self._distances > 0], 0.01)
        return min(STRAY * self._quantile(between, 0.5), REMOTE * nearest)

    def _gather_strays(self, far: float, clump: float, most: int) -> float:
        """Make centres of some strays. Gives how many each took, or 0 if it is time to stop."""
        comm, strays = self._comm, np.flatnonzero(self._distances > far)
        total = comm.total(len(strays))
        count = min(most, total, int(total / clump / 3) + LEAST_PICKED)  # few clumps get two
        if not count:
            return 0
        picked = self._pick(self._sample[strays], count)
        cells, distances = self._nearest(self._sample[strays], picked, np.inf)
        caught = (distances <= far) & (distances < STRAY * self._distances[strays])
        catches = comm.sum(np.bincount(cells[caught], minlength=count))
        useful = catches > 2  # each catches itself
        caught &= useful[cells]
        self._cells[strays[caught]] = len(self.points) + np.cumsum(useful)[cells[caught]] - 1
        self._distances[strays[caught]] = distances[caught]
        self.points = np.concatenate([self.points, picked[useful]])
        return float(catches[useful].mean()) if catches[useful].sum() > count else 0

    def _move_to_means(self, first: int) -> None:
        """From the `first` centre on."""
        comm, dims, rows, cells = self._comm, self.points.shape[1], self._sample, self._cells
        sums = placing.sums_by_cell(
            self._offsets(self._vectors, rows, cells)[0], cells, len(self.points)
        )
        sums = comm.max(comm.sum(sums[:, :dims]))  # a sum of floats may differ between ranks
        sums[:first] = 0
        counts = comm.sum(np.bincount(cells, minlength=len(sums)))
        self.points = (self.points + sums / self._space32.scale / counts.clip(1)[:, None])[
            counts > 0
        ]
