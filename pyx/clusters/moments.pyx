"""Each cluster's first and second moments of any columns, as sums of integers."""

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from mpi_cluster.kernels.base.types cimport prefetch, real
from mpi_cluster.kernels.clusters.cluster_pass cimport AHEAD, ClusterPass, Records

import numpy as np


cdef struct Moments:
    double origin, scale
    int64_t sums[6]  # as `sum_moments` returns them


cdef class SumMoments(ClusterPass):
    """A record is `Moments` for each column."""
    cdef const double[:, ::1] origins, scales
    cdef const double[::1] weights
    cdef bint weighted
    cdef double unit
    cdef int64_t[:, :, ::1] sums

    cdef void open(self, Py_ssize_t cluster, char *record) noexcept nogil:
        cdef Moments *moments = <Moments *>record
        cdef Py_ssize_t axis
        memset(record, 0, self.columns * sizeof(Moments))
        for axis in range(self.columns):
            moments[axis].origin = self.origins[cluster, axis]
            moments[axis].scale = self.scales[cluster, axis]

    cdef void add(self, const Records *batch) noexcept nogil:
        cdef const double *weights = &self.weights[0] if self.weighted else NULL
        if self.floats:
            add_moments(batch, self.floats, self.columns, weights, self.unit)
        elif self.columns == 1 and weights == NULL:  # as constants, they leave a plain loop
            add_moments(batch, self.doubles, 1, NULL, self.unit)
        else:
            add_moments(batch, self.doubles, self.columns, weights, self.unit)

    cdef void close(self, Py_ssize_t cluster, const char *record, bint first) noexcept nogil:
        cdef Py_ssize_t axis, i
        for axis in range(self.columns):
            for i in range(6):
                self.sums[cluster, axis, i] += (<const Moments *>record)[axis].sums[i]


cdef inline void add_in_parts(
    int64_t *sums, double first, double second, double unit
) noexcept nogil:
    """Two terms at once. Adding 1.5 * 2^52 rounds each to an integer, in the last bits."""
    cdef double rounder = 6755399441055744.0
    cdef double[4] parts
    cdef int64_t[4] bits
    cdef int i
    parts[0], parts[1] = first + rounder, second + rounder
    parts[2] = (first - (parts[0] - rounder)) * unit + rounder
    parts[3] = (second - (parts[1] - rounder)) * unit + rounder
    memcpy(bits, parts, sizeof(bits))
    for i in range(4):
        sums[i] += bits[i] - 0x4338000000000000LL


cdef inline void add_moments(
    const Records *batch, const real *values, Py_ssize_t dims, const double *weights, double unit
) noexcept nogil:
    cdef Py_ssize_t i, axis
    cdef Moments *moments
    cdef double offset, weight = unit
    cdef Py_ssize_t size = batch.size
    for i in range(size):
        prefetch(batch.records[i + AHEAD])
        for axis in range(dims):
            moments = <Moments *>batch.records[i] + axis
            offset = (values[batch.rows[i] * dims + axis] - moments.origin) * moments.scale
            if weights != NULL:
                weight = weights[batch.rows[i]] * unit
                moments.sums[4] += <int64_t>weight
                moments.sums[5] += <int64_t>((weight - <int64_t>weight) * unit)
            add_in_parts(moments.sums, weight * offset, weight * offset * offset, unit)


def sum_moments(values, labels, origins, scales, weights, int bits, int threads):
    """By label and column, the sums of w u, of w u^2 and, with weights, of w.

    u is (value - origin) * scale, and neither it nor w may exceed 1. Each sum is a high part, at
    0, 1 and 4, in units of 2^-bits, and a low part in units of its square. `bits` is at most 50.
    """
    cdef SumMoments job = SumMoments()
    job.prepare(values, None)
    sums = np.zeros((len(origins), job.columns, 6), np.int64)
    job.origins, job.scales, job.sums, job.unit = origins, scales, sums, 2.0 ** bits
    job.weights, job.weighted = weights, weights is not None
    job.fill(labels, len(origins), sizeof(Moments) * job.columns, threads)
    return sums
