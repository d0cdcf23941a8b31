"""All pairs in reach among points of many columns, where a tree would prune too little.

Points lie in panels of 32, in spatial order, as float32 copies (see float32_copy.py). A binary
heap of boxes rules out far panels; `screen` rules on nearly all other pairs; the few within
rounding error of eps go to the exact tile. A set against itself takes each pair once, nearest
panels first, and passes over the parts that have nothing left to learn.

Any thread may write `settled` without atomics: what a pass has settled stays so, and a stale entry
only costs pairs that need not have been measured.
"""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport INFINITY

from mpi_cluster.kernels.base.jobs cimport Job
from mpi_cluster.kernels.base.rows cimport value_at
from mpi_cluster.kernels.simd.panel_filter cimport PANEL, STRIDE, Screening
from mpi_cluster.kernels.points.search cimport Walk
from mpi_cluster.kernels.simd.routines cimport CHEBYSHEV, EUCLIDEAN, LANES, Layout, pop_bit
from mpi_cluster.kernels.points.tree cimport Tree

import numpy as np

from mpi_cluster.kernels.base.cpu import vector_module

cdef enum:
    BLOCK = 4  # query panels that meet each target panel while it is in cache
    LEADING = 16  # columns

cdef double SLIM = 0.05  # in eps: only such a box is likely to be apart on later columns too


cdef class FillPanels(Job):
    cdef const float[:, ::1] copies
    cdef const int32_t[::1] rows
    cdef float[:, :, ::1] values, boxes

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t panel, lane, axis
        cdef const float *copy
        cdef float *lower
        cdef float *upper
        for panel in range(start, stop):
            lower, upper = &self.boxes[panel, 0, 0], &self.boxes[panel, 1, 0]
            for lane in range(PANEL):
                copy = &self.copies[self.rows[panel * PANEL + lane], 0]
                for axis in range(self.copies.shape[1]):
                    self.values[panel, axis, lane] = copy[axis]
                for axis in range(self.copies.shape[1]):
                    lower[axis] = lower[axis] if lower[axis] < copy[axis] else copy[axis]
                    upper[axis] = upper[axis] if upper[axis] > copy[axis] else copy[axis]


cdef class Panels:
    """At least one of the rows of `points`, in the order given."""

    def __init__(self, points, copies, inner, outer, rows, int threads):
        cdef FillPanels job = FillPanels()
        cdef Py_ssize_t dims = copies.shape[1], level
        self.rows = self.row_at = rows
        self.size, self.count = len(rows), (len(rows) + PANEL - 1) // PANEL
        self.first_panel = max(1 << int(self.count - 1).bit_length(), BLOCK)
        self.points = RowJob()
        self.points.read(points)

        padded = np.pad(rows, (0, self.count * PANEL - self.size), mode="edge")
        self.inner, self.outer = inner[padded], outer[padded]
        memory = np.zeros(self.count * PANEL * (dims + STRIDE) + 16, np.float32)
        memory = memory[-memory.ctypes.data % 64 // 4:]  # whole cache lines load twice as fast
        dims += -int(dims) % STRIDE
        self.values = job.values = memory[:self.count * dims * PANEL].reshape(-1, dims, PANEL)
        boxes = np.zeros((2 * self.first_panel, 2, dims + -int(dims) % LEADING), np.float32)
        boxes[:, :, :copies.shape[1]] = [[INFINITY], [-INFINITY]]
        job.copies, job.rows, job.boxes = copies, padded, boxes[self.first_panel:]
        job.run(self.count, 64, threads)

        reach = np.zeros(2 * self.first_panel, np.float32)
        reach[self.first_panel:][:self.count] = outer[padded].reshape(-1, PANEL).max(axis=1)
        level = self.first_panel
        while level > 1:
            below, above = slice(level, 2 * level), slice(level // 2, level)
            boxes[above, 0] = np.minimum(boxes[below, 0][::2], boxes[below, 0][1::2])
            boxes[above, 1] = np.maximum(boxes[below, 1][::2], boxes[below, 1][1::2])
            reach[above] = np.maximum(reach[below][::2], reach[below][1::2])
            level //= 2
        self.boxes, self.reach = boxes, reach
        widths = (boxes[:, 1, :LEADING] - boxes[:, 0, :LEADING]).max(axis=1)
        self.telling = np.where(widths < SLIM, boxes.shape[2] // LEADING, 1).astype(np.int32)


cdef inline void read_row(
    Panels panels, int32_t row, double *values, Py_ssize_t dims, Py_ssize_t step
) noexcept nogil:
    cdef Py_ssize_t axis
    for axis in range(dims):
        values[axis * step] = value_at(panels.points, row, axis)


cdef inline uint32_t present(Panels panels, Py_ssize_t panel) noexcept nogil:
    return 0xFFFFFFFFu >> max(<Py_ssize_t>0, (panel + 1) * PANEL - panels.size)


cdef inline float leading_gap(
    const float *a, const float *b, Py_ssize_t upper, int norm
) noexcept nogil:
    """Between two boxes, over LEADING columns. Their upper corners are `upper` further on."""
    cdef float[LEADING] gaps
    cdef int axis, half = LEADING
    for axis in range(LEADING):
        gaps[axis] = max(a[axis] - b[upper + axis], b[axis] - a[upper + axis])
        gaps[axis] = gaps[axis] if gaps[axis] > 0 else 0
    if norm == EUCLIDEAN:
        for axis in range(LEADING):
            gaps[axis] *= gaps[axis]
    while half > 1:
        half //= 2
        for axis in range(half):
            gaps[axis] = (
                max(gaps[axis], gaps[half + axis]) if norm == CHEBYSHEV
                else gaps[axis] + gaps[half + axis]
            )
    return gaps[0]


cdef class Pairs(Search):
    """Hands `consume` the pairs of positions that are in reach, a pair of panels at a time."""

    cdef sweep(self, Panels queries, Panels targets, int norm, double limit, int threads):
        dims = targets.points.columns
        self.prepare(Tree(np.zeros((1, dims)), norm, None, threads), limit)  # for `in_reach`
        self.queries, self.targets = queries, targets
        self.screen = <Screen>PyCapsule_GetPointer(vector_module().screen, NULL)
        self.settled = np.full(2 * targets.first_panel, -1, np.int32)
        if queries is targets:
            self.on_diagonal = True
            self.run(queries.count, 16 * BLOCK, threads)
            self.on_diagonal = False
        self.run(queries.count, BLOCK, threads)

    cdef int32_t settle(self, Py_ssize_t panel) noexcept nogil:
        """Not negative once the panel can learn nothing from others that `agree` with it."""
        return -1

    cdef bint agree(self, int32_t a, int32_t b) noexcept nogil:
        return True

    cdef uint32_t wanted_rows(self, Py_ssize_t panel, Py_ssize_t other) noexcept nogil:
        return 0xFFFFFFFFu

    cdef void consume(
        self, Py_ssize_t panel, Py_ssize_t other, uint32_t rows, const uint32_t *masks
    ) noexcept nogil:
        pass

    cdef bint in_reach(self, int32_t query, int32_t target, int thread) noexcept nogil:
        """The exact answer: the tile, on a leaf of one point."""
        cdef Walk *walk = self.walk(thread)
        cdef Layout leaf = self.tree.layout
        cdef double *values = walk.probe.lanes + leaf.dims * LANES
        read_row(self.queries, self.queries.row_at[query], walk.probe.lanes, leaf.dims, LANES)
        read_row(self.targets, self.targets.row_at[target], values, leaf.dims, 1)
        leaf.values, walk.probe.tree = values, &leaf
        return walk.routines.tile(&walk.probe, 0, 1)

    cdef bint boxes_meet(self, Py_ssize_t query, Py_ssize_t target) noexcept nogil:
        cdef const float *a = &self.queries.boxes[query, 0, 0]
        cdef const float *b = &self.targets.boxes[target, 0, 0]
        cdef Py_ssize_t run, upper = self.targets.boxes.shape[2]
        cdef float gap, total = 0
        for run in range(self.queries.telling[query]):
            gap = leading_gap(a + run * LEADING, b + run * LEADING, upper, self.tree.layout.norm)
            total = max(total, gap) if self.tree.layout.norm == CHEBYSHEV else total + gap
            if total > self.queries.reach[query]:
                return False
        return True

    cdef bint needless(self, Py_ssize_t query, Py_ssize_t target) noexcept nogil:
        cdef int32_t a, b = self.settled[target]
        if b >= 0:
            a = self.settled[query]
            if a >= 0 and self.agree(a, b):
                return True
        return not self.boxes_meet(query, target)

    cdef void refresh(self, Py_ssize_t node) noexcept nogil:
        cdef int32_t a, b
        if self.queries is not self.targets or self.settled[node] >= 0:
            return
        if node >= self.targets.first_panel:
            self.settled[node] = self.settle(node - self.targets.first_panel)
            return
        a, b = self.settled[2 * node], self.settled[2 * node + 1]
        if a >= 0 and b >= 0 and self.agree(a, b):
            self.settled[node] = a

    cdef void meet(self, Py_ssize_t panel, Py_ssize_t other, int thread) noexcept nogil:
        cdef Screening found
        cdef uint32_t rows, rest, doubtful, lanes = present(self.targets, other)
        cdef Py_ssize_t node = self.queries.first_panel + panel
        cdef int row, lane
        if self.needless(node, self.targets.first_panel + other):
            return
        found.norm, found.dims = self.tree.layout.norm, self.targets.values.shape[1]
        found.inner = &self.queries.inner[panel * PANEL]
        found.outer = &self.queries.outer[panel * PANEL]
        rows = rest = self.screen(
            &found, &self.queries.values[panel, 0, 0], &self.targets.values[other, 0, 0],
            present(self.queries, panel) & self.wanted_rows(panel, other),
        )
        while rest:
            row = pop_bit(&rest)
            if self.queries is self.targets and panel == other:
                lanes = (1u << row) - 1
            found.sure[row] &= lanes
            doubtful = found.possible[row] & lanes & ~found.sure[row]
            while doubtful:
                lane = pop_bit(&doubtful)
                if self.in_reach(panel * PANEL + row, other * PANEL + lane, thread):
                    found.sure[row] |= 1u << lane
        if rows:
            self.consume(panel, other, rows, found.sure)
            self.refresh(node)
            self.refresh(self.targets.first_panel + other)
            self.refresh(node // 2)
            self.refresh(node // BLOCK)

    cdef void descend(
        self, Py_ssize_t block, Py_ssize_t node, Py_ssize_t first, Py_ssize_t width, int thread
    ) noexcept nogil:
        """Meet BLOCK query panels from `block` with `width` target panels from `first`."""
        cdef Py_ssize_t panel
        if first >= (block if self.queries is self.targets else self.targets.count):
            return
        if self.needless((self.queries.first_panel + block) // BLOCK, node):
            return
        if width == 1:
            for panel in range(block, min(block + BLOCK, self.queries.count)):
                self.meet(panel, first, thread)
        elif width < 256 or not self.should_stop(thread):
            self.descend(block, 2 * node + 1, first + width // 2, width // 2, thread)
            self.descend(block, 2 * node, first, width // 2, thread)
            self.refresh(node)

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t panel, back, node
        if not self.on_diagonal:
            self.descend(start, 1, 0, self.targets.first_panel, thread)
            return
        for panel in range(start, stop):
            for back in range(panel % BLOCK + 1):
                self.meet(panel, panel - back, thread)
            node = self.targets.first_panel + panel
            self.refresh(node)
            self.refresh(node // 2)
            self.refresh(node // BLOCK)
