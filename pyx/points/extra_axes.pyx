"""Copies points into wider rows, whose further columns stand for groups or times."""

from libc.stdint cimport uint64_t

from mpi_cluster.kernels.base.jobs cimport Job
from mpi_cluster.kernels.base.rows cimport RowJob, bytes_of, value_at

from math import gcd

import numpy as np

from mpi_cluster.base.arrays import large_empty

cdef Py_ssize_t PIECE = 1 << 14


cdef class CommonStep(Job):
    cdef const uint64_t[::1] values
    cdef uint64_t origin
    cdef uint64_t[:, ::1] steps  # by thread

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef uint64_t rest, step = self.steps[thread, 0]
        cdef Py_ssize_t i
        for i in range(start, stop):
            if step == 1:
                break
            rest = self.values[i] - self.origin
            if step:
                rest %= step
            while rest:
                step, rest = rest, step % rest
        self.steps[thread, 0] = step


def common_step(values, origin, int threads):
    """The greatest common divisor of int64 values less their least, `origin`; 0 if all are that."""
    cdef CommonStep job = CommonStep()
    job.values, job.origin = values.view(np.uint64), origin % 2**64
    job.steps = steps = np.zeros((threads, 8), np.uint64)
    job.run(len(values), PIECE, threads)
    return gcd(*steps[:, 0].tolist())


cdef class Widen(RowJob):
    cdef float *narrow  # the new rows: one of these two is NULL
    cdef double *wide
    cdef Py_ssize_t width
    cdef bint whole
    cdef const double[::1] reals
    cdef const uint64_t[::1] integers
    cdef uint64_t origin, step, low_mask
    cdef double scale

    cdef inline void put(self, Py_ssize_t place, double value) noexcept nogil:
        if self.narrow:
            self.narrow[place] = value
        else:
            self.wide[place] = value

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t row, axis, place
        cdef uint64_t count
        for row in range(start, stop):
            for axis in range(self.columns):
                self.put(row * self.width + axis, value_at(self, row, axis))
            place = row * self.width + self.columns
            if not self.whole:
                self.put(place, self.reals[row] * self.scale)
                continue
            count = self.integers[row] - self.origin
            if self.step > 1:
                count //= self.step
            self.put(place, (count & ~self.low_mask) * self.scale)
            if self.low_mask:
                self.put(place + 1, (count & self.low_mask) * self.scale)


def widened(points, dtype, values, double scale, int threads, origin=0, step=1, int low_bits=0):
    """The points as `dtype`, and then float64 or int64 `values` times `scale`.

    Integers are counted in `step`s from `origin`, and their `low_bits` get a column of their own.
    """
    cdef Widen job = Widen()
    job.read(points)
    job.width = points.shape[1] + 1 + (low_bits > 0)
    rows = large_empty(len(points) * job.width, dtype).reshape(-1, job.width)
    if not len(points):
        return rows
    if rows.itemsize == 4:
        job.narrow = <float *>&bytes_of(rows)[0]
    else:
        job.wide = <double *>&bytes_of(rows)[0]
    job.whole, job.scale = values.dtype.kind == "i", scale
    if job.whole:
        job.integers, job.origin = values.view(np.uint64), origin % 2**64
        job.step, job.low_mask = step, (1 << low_bits) - 1
    else:
        job.reals = values
    job.run(len(points), PIECE, threads)
    return rows
