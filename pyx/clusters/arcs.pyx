"""Each cluster's widest empty gap along a periodic axis, which is where its circle is cut."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint64_t

from mpi_cluster.kernels.base.geometry cimport image_from
from mpi_cluster.kernels.base.rows cimport value_at
from mpi_cluster.kernels.base.types cimport prefetch
from mpi_cluster.kernels.clusters.cluster_pass cimport AHEAD, ClusterPass, Records

import numpy as np

cdef enum:
    ARCS = 256  # equal parts of a periodic axis


cdef class Occupy(ClusterPass):
    """A record is a bit for each arc of each axis."""
    cdef const double[::1] starts

    cdef void add(self, const Records *batch) noexcept nogil:
        cdef Py_ssize_t i, axis
        cdef double x, period, start, per_unit
        cdef uint64_t arc
        for axis in range(self.columns):
            start, period = self.starts[axis], self.periods[axis]
            per_unit = ARCS / period
            for i in range(batch.size if period < INFINITY else 0):
                prefetch(batch.records[i + AHEAD] + axis * ARCS // 8)
                x = value_at(self, batch.rows[i], axis)
                arc = <int64_t>((image_from(x, start, period) - start) * per_unit)
                arc = axis * ARCS + min(arc, <uint64_t>ARCS - 1)
                (<uint64_t *>batch.records[i])[arc // 64] |= <uint64_t>1 << arc % 64


def occupied_arcs(points, labels, Py_ssize_t count, starts, periods, int threads):
    """For each label and axis, int64 words with a bit for each arc from `starts` with a point."""
    cdef Occupy job = Occupy()
    job.prepare(points, periods)
    job.starts, size = starts, job.columns * ARCS // 8
    copies = job.fill(labels, count, size, threads, True).view(np.int64)
    return np.bitwise_or.reduce(copies[..., :size // 8]).reshape(count, job.columns, ARCS // 64)


def widest_gaps(const int64_t[:, ::1] masks):
    """The middle of each mask's longest run of empty arcs, as a share of the circle.

    0 where the run that includes the circle's start is as long as any, or no arc is empty.
    """
    result = np.zeros(masks.shape[0])
    cdef double[::1] shares = result
    cdef Py_ssize_t i, arc, first, last, widest
    with nogil:
        for i in range(masks.shape[0]):
            first = last = -1
            widest = 1
            for arc in range(ARCS):
                if masks[i, arc // 64] >> arc % 64 & 1:
                    if first < 0:
                        first = arc
                    elif arc - last > widest:
                        widest, shares[i] = arc - last, (last + 1 + arc) / (2.0 * ARCS)
                    last = arc
            if first + ARCS - last >= widest:
                shares[i] = 0
    return result
