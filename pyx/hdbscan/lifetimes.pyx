"""What the points say of the condensed tree's clusters, and what the clusters say of the points.

Levels are distances, and λ is 1 / level. A point's *exit* is the level at which it leaves its last
cluster. Sums are of integers, in a table for each thread, so their order cannot matter.
"""

from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, int32_t, int64_t

from mpi_cluster.kernels.base.jobs cimport Job
from mpi_cluster.kernels.base.quantile cimport value_reaching
from mpi_cluster.kernels.base.types cimport prefetch

import numpy as np

from mpi_cluster.base.arrays import large_empty, starts_of
from mpi_cluster.kernels.base.columns import group_rows, take_rows

cdef enum:
    PIECE = 1 << 14
    AHEAD = 32


cdef class Deaths(Job):
    cdef const int64_t[::1] starts
    cdef double[::1] exits, found
    cdef int64_t[::1] masses
    cdef bint weighted
    cdef int64_t least

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t cluster, first, count
        for cluster in range(start, stop):
            first, count = self.starts[cluster], self.starts[cluster + 1] - self.starts[cluster]
            if count:
                self.found[cluster] = value_reaching(
                    &self.exits[first], &self.masses[first] if self.weighted else NULL, &count,
                    self.least,
                )


def deaths(clusters, exits, masses, Py_ssize_t count, int64_t least, int threads):
    """For each cluster, the lowest level at which these points weigh `least`; or infinity."""
    cdef Deaths job = Deaths()
    order, sizes = group_rows(clusters, count)
    job.found = found = np.full(count, INFINITY)
    job.starts, job.least, job.weighted = starts_of(sizes), least, masses is not None
    job.exits = take_rows(exits, order, None, threads)
    job.masses = take_rows(masses, order, None, threads) if job.weighted else None
    job.run(count, max(count * PIECE // (len(order) + 1), 1), threads)
    return found


cdef class Lifetimes(Job):
    cdef const int32_t[::1] clusters, rows
    cdef const int64_t[::1] masses
    cdef bint weighted
    cdef double[::1] exits
    cdef const double[:, ::1] table  # by cluster: death, death / birth, scale
    cdef int64_t[:, :, ::1] sums  # thread, cluster; the sum and the first row

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef const double *known
        cdef int64_t *sums
        cdef double level, life
        cdef Py_ssize_t i
        for i in range(start, stop):
            known, sums = &self.table[self.clusters[i], 0], &self.sums[thread, self.clusters[i], 0]
            level = self.exits[i] = self.exits[i] if self.exits[i] > known[0] else known[0]
            life = (known[0] / level - known[1]) * known[2] if known[2] else 0
            sums[0] += <int64_t>(life * self.masses[i] if self.weighted else life)
            sums[1] = min(sums[1], <int64_t>self.rows[i])


def lifetimes(clusters, exits, masses, rows, table, int threads):
    """Raise each exit to its cluster's death. Gives each cluster's sum of lives, and first row.

    `table` has each cluster's death, its death / birth, and a scale. A life is the point's mass,
    times its λ at exit less λ at birth, over λ at death, times the scale.
    """
    cdef Lifetimes job = Lifetimes()
    threads = max(1, min(threads, len(rows) // len(table)))  # no more sums than points
    job.sums = sums = np.zeros((threads, len(table) + 8, 2), np.int64)
    sums[..., 1] = INT32_MAX
    job.clusters, job.exits, job.masses, job.rows, job.table = clusters, exits, masses, rows, table
    job.weighted = masses is not None
    job.run(len(rows), PIECE, threads)
    return sums[:, :len(table), 0].sum(axis=0), sums[:, :len(table), 1].min(axis=0)


cdef class Scores(Job):
    cdef const int32_t[::1] clusters
    cdef const double[::1] exits
    cdef const double[:, ::1] table
    cdef double[::1] strengths, outliers

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef const double *known
        cdef double level
        cdef Py_ssize_t i
        for i in range(start, stop):
            prefetch(&self.table[self.clusters[min(i + AHEAD, stop - 1)], 0])
            known, level = &self.table[self.clusters[i], 0], self.exits[i]
            self.strengths[i] = share(known[0], level) * (known[0] >= 0)
            self.outliers[i] = 1 - share(known[1], level)


cdef inline double share(double part, double whole) noexcept nogil:
    """From 0 to 1; the comparison turns 0 / 0 and inf / inf into 1."""
    cdef double ratio = part / whole
    ratio = ratio if ratio < 1 else 1
    return ratio if ratio > 0 else 0


def scores(clusters, exits, selected_deaths, deepest, int threads):
    """Each point's membership strength, and its outlier score by GLOSH.

    By cluster: the death of the selected one that holds it, or -1; and the lowest death under it.
    """
    cdef Scores job = Scores()
    job.clusters, job.exits = clusters, exits
    job.table = np.column_stack([selected_deaths, deepest])
    job.strengths = strengths = large_empty(len(exits), np.float64)
    job.outliers = outliers = large_empty(len(exits), np.float64)
    job.run(len(exits), PIECE, threads)
    return strengths, outliers
