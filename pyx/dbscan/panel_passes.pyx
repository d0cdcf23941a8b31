"""DBSCAN's three passes over the pairs that `panels` finds. Arrays are by position there."""

from libc.stdint cimport int32_t, int64_t, uint32_t

from mpi_cluster.kernels.points.panels cimport Pairs, Panels
from mpi_cluster.kernels.simd.panel_filter cimport PANEL
from mpi_cluster.kernels.simd.routines cimport pop_bit
from mpi_cluster.kernels.base.unionfind cimport find, flatten, join

import numpy as np

cdef extern from * nogil:
    int64_t add_shared "__sync_fetch_and_add"(int64_t *, int64_t)


cdef class PanelCount(Pairs):
    cdef const int64_t[::1] weights
    cdef int64_t[::1] sums
    cdef int64_t enough

    cdef uint32_t short_of_enough(self, Py_ssize_t panel) noexcept nogil:
        cdef const int64_t *sums = &self.sums[panel * PANEL]
        cdef uint32_t rows = 0
        cdef int row
        for row in range(PANEL):
            rows |= <uint32_t>(sums[row] < self.enough) << row
        return rows

    cdef int32_t settle(self, Py_ssize_t panel) noexcept nogil:
        return -1 if self.short_of_enough(panel) else 0

    cdef uint32_t wanted_rows(self, Py_ssize_t panel, Py_ssize_t other) noexcept nogil:
        if self.settled[self.targets.first_panel + other] < 0:
            return 0xFFFFFFFFu
        return self.short_of_enough(panel)

    cdef inline void add(self, Py_ssize_t position, int64_t weight) noexcept nogil:
        if weight and self.sums[position] < self.enough:
            add_shared(&self.sums[position], min(weight, self.enough))

    cdef void consume(
        self, Py_ssize_t panel, Py_ssize_t other, uint32_t rows, const uint32_t *masks
    ) noexcept nogil:
        cdef const int64_t *weights = &self.weights[other * PANEL]
        cdef int64_t[PANEL] returned
        cdef int64_t own, total
        cdef uint32_t found, touched = 0
        cdef int row, lane
        for lane in range(PANEL):
            returned[lane] = 0
        while rows:
            row = pop_bit(&rows)
            found, own, total = masks[row], self.weights[panel * PANEL + row], 0
            touched |= found
            while found:
                lane = pop_bit(&found)
                total += weights[lane]
                returned[lane] += own
            self.add(panel * PANEL + row, total)
        while touched:
            lane = pop_bit(&touched)
            self.add(other * PANEL + lane, returned[lane])


def weigh(Panels panels, int norm, double limit, weights, int64_t least, wanted, int threads):
    """The weight of each of the first `wanted` positions' neighbours, if less than `least`."""
    cdef PanelCount job = PanelCount()
    job.enough = least - np.minimum(weights, 0).sum()  # all negative weights could not undo it
    job.weights = np.pad(weights, (0, panels.count * PANEL - panels.size))
    sums = np.full(panels.count * PANEL, job.enough, np.int64)
    sums[:wanted] = weights[:wanted]
    job.sums = sums
    job.sweep(panels, panels, norm, limit, threads)
    return sums[:wanted]


cdef class PanelLink(Pairs):
    cdef int32_t *parent

    cdef int32_t settle(self, Py_ssize_t panel) noexcept nogil:
        cdef int32_t position, root = find(self.parent, panel * PANEL)
        for position in range(panel * PANEL, min((panel + 1) * PANEL, self.targets.size)):
            if find(self.parent, position) != root:
                return -1
        return root

    cdef bint agree(self, int32_t a, int32_t b) noexcept nogil:
        return find(self.parent, a) == find(self.parent, b)

    cdef void consume(
        self, Py_ssize_t panel, Py_ssize_t other, uint32_t rows, const uint32_t *masks
    ) noexcept nogil:
        cdef bint united = self.settled[self.targets.first_panel + other] >= 0
        cdef uint32_t found
        cdef int row
        while rows:
            row = pop_bit(&rows)
            found = masks[row] & -masks[row] if united else masks[row]
            while found:
                join(self.parent, panel * PANEL + row, other * PANEL + pop_bit(&found))


def link(Panels cores, int norm, double limit, int threads):
    """For each position, the lowest position in its component."""
    cdef PanelLink job = PanelLink()
    roots = np.arange(cores.size, dtype=np.int32)
    cdef int32_t[::1] parent = roots
    job.parent = &parent[0]
    job.sweep(cores, cores, norm, limit, threads)
    flatten(job.parent, cores.size)
    return roots


cdef class PanelAttach(Pairs):
    cdef const uint32_t[::1] labels
    cdef uint32_t[::1] lowest  # unsigned, which puts -1, for none, above every label

    cdef void consume(
        self, Py_ssize_t panel, Py_ssize_t other, uint32_t rows, const uint32_t *masks
    ) noexcept nogil:
        cdef uint32_t found
        cdef uint32_t *lowest
        cdef int row
        while rows:
            row = pop_bit(&rows)
            found, lowest = masks[row], &self.lowest[panel * PANEL + row]
            while found:
                lowest[0] = min(lowest[0], self.labels[other * PANEL + pop_bit(&found)])


def lowest_within(Panels queries, Panels cores, int norm, double limit, labels, int threads):
    """For each query, the lowest in reach of the cores' int32 labels, or -1."""
    cdef PanelAttach job = PanelAttach()
    lowest = np.full(queries.size, -1, np.int32)
    job.labels, job.lowest = labels.view(np.uint32), lowest.view(np.uint32)
    job.sweep(queries, cores, norm, limit, threads)
    return lowest
