"""A pass that adds each row to a record of its cluster, for labels in any order.

With millions of clusters every point costs a cache miss. So a cluster's running values share one
cache line, which is fetched some points ahead. Threads fill a table each while tables are small
beside the points. Otherwise they share one table, each taking the points of one range of labels.

A subclass keeps only minima, maxima, unions and sums of integers, so order cannot change a result.
"""

from libc.stdint cimport int32_t, uint8_t, uint32_t

from mpi_cluster.kernels.base.rows cimport RowJob
from mpi_cluster.kernels.base.types cimport prefetch

import numpy as np

cdef enum:
    LINE = 64  # bytes
    POINTS_PER_RECORD = 8  # with fewer, threads share one table


cdef class ClusterPass(RowJob):
    """Opens a record per cluster, adds each labelled row to its record, and closes the records."""

    cdef void open(self, Py_ssize_t cluster, char *record) noexcept nogil:
        pass

    cdef void add(self, const Records *batch) noexcept nogil:
        pass

    cdef void close(self, Py_ssize_t cluster, const char *record, bint first) noexcept nogil:
        pass

    cdef prepare(self, points, periods):
        self.read(points)
        self.periodic = periods is not None and np.isfinite(periods).any()
        if self.periodic:
            self.periods = periods

    cdef fill(self, labels, Py_ssize_t count, Py_ssize_t size, int threads, bint zeroed=False):
        """Run with records of `size` bytes. Zeroed ones are neither opened nor closed.

        Returns the bytes by copy, cluster and place.
        """
        self.labels, self.count, self.stride = labels, count, 4
        while self.stride < size:
            self.stride += min(self.stride, <Py_ssize_t>LINE)
        if len(labels) * max(self.columns, 1) < 16 * BATCH:
            threads = 1
        self.copies = threads if count * threads * POINTS_PER_RECORD <= len(labels) else 1
        self.shares = threads // self.copies
        cdef Py_ssize_t spaced = self.spacing(), length = self.copies * spaced
        memory = (np.zeros if zeroed else np.empty)(length + LINE, np.uint8)
        cdef uint8_t[::1] view = memory
        cdef Py_ssize_t skip = -<size_t>&view[0] % LINE
        self.table = <char *>&view[skip]
        if not zeroed:
            self.enter(OPEN, count, 4 * BATCH, threads)
        if self.shares > 1:
            self.enter(ADD, self.shares, 1, threads)
        else:
            self.enter(ADD, len(labels), 8 * BATCH, threads)
        if not zeroed:
            self.enter(CLOSE, count, 4 * BATCH, threads)
        copies = memory[skip:skip + length].reshape(self.copies, spaced)
        return copies[:, :count * self.stride].reshape(self.copies, count, self.stride)

    cdef Py_ssize_t spacing(self) noexcept nogil:
        """Bytes from one copy of the table to the next: threads must not share a page."""
        return (self.count * self.stride // 4096 + 2) * 4096

    cdef int enter(self, Phase phase, Py_ssize_t items, Py_ssize_t step, int threads) except -1:
        self.phase = phase
        return self.run(items, step, threads)

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t copy, cluster
        cdef char *table
        if self.phase == ADD and self.shares > 1:
            start, stop = start * self.count // self.shares, stop * self.count // self.shares
            self.scan(0, self.labels.shape[0], start, stop - start, self.table, thread)
        elif self.phase == ADD:
            self.scan(start, stop, 0, self.count, self.table + thread * self.spacing(), thread)
        else:
            for copy in range(self.copies):
                table = self.table + copy * self.spacing()
                for cluster in range(start, stop):
                    if self.phase == OPEN:
                        self.open(cluster, table + cluster * self.stride)
                    else:
                        self.close(cluster, table + cluster * self.stride, copy == 0)

    cdef void scan(
        self, Py_ssize_t start, Py_ssize_t stop, uint32_t lowest, uint32_t span, char *table,
        int thread,
    ) noexcept nogil:
        """Add the rows whose labels are among the `span` from `lowest`."""
        cdef Records batch
        cdef const int32_t *labels = &self.labels[0]
        cdef Py_ssize_t row, size, stride = self.stride
        while start < stop and not self.should_stop(thread):
            size = 0
            for row in range(start, min(start + BATCH, stop)):
                batch.rows[size], batch.records[size] = row, table + labels[row] * stride
                size += <uint32_t>labels[row] - lowest < span
            for row in range(AHEAD):
                batch.records[size + row] = table
            batch.size = size
            self.add(&batch)
            start += BATCH


cdef class CountRows(ClusterPass):
    cdef void add(self, const Records *batch) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(batch.size):
            prefetch(batch.records[i + AHEAD])
            (<int32_t *>batch.records[i])[0] += 1


def count_labels(labels, Py_ssize_t count, int threads):
    """How many rows have each label from 0 to count - 1."""
    copies = CountRows().fill(labels, count, 4, threads, True)
    return copies.view(np.int32)[..., 0].sum(axis=0, dtype=np.int64)
