"""Whole-array chores that NumPy does slowly on narrow rows, or on one thread only."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

from mpi_cluster.kernels.base.jobs cimport Job
from mpi_cluster.kernels.base.rows cimport RowJob, bytes_of
from mpi_cluster.kernels.base.types cimport prefetch

import numpy as np

cdef Py_ssize_t AHEAD = 32  # rows
cdef Py_ssize_t PIECE = 1 << 15  # values in one task: they stay in cache between its loops
cdef enum:
    LANES = 4
FROM_ZERO = np.zeros(1, np.int64)

ctypedef fused group_t:
    uint8_t
    int32_t


cdef class Bounding(RowJob):
    cdef double[:, :, ::1] boxes  # thread, lower or upper, axis

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef double *lower = &self.boxes[thread, 0, 0]
        cdef double *upper = &self.boxes[thread, 1, 0]
        if self.floats:
            bound(self.floats + start * self.columns, stop - start, self.columns, lower, upper)
        else:
            bound(self.doubles + start * self.columns, stop - start, self.columns, lower, upper)


cdef void bound(
    const real *rows, Py_ssize_t count, Py_ssize_t dims, double *lower, double *upper
) noexcept nogil:
    cdef Py_ssize_t i
    cdef real[16] zeros  # 0 times a value is NaN unless the value is finite
    cdef Py_ssize_t lane, whole = count * dims // 16
    memset(zeros, 0, sizeof(zeros))
    for i in range(whole):
        for lane in range(16):
            zeros[lane] += <real>0 * rows[16 * i + lane]
    for i in range(16 * whole, count * dims):
        zeros[0] += <real>0 * rows[i]
    for lane in range(1, 16):
        zeros[0] += zeros[lane]
    if zeros[0] != 0:
        lower[dims] = 0  # the spare column
    widen_box(rows, count, dims, lower, upper)


def column_bounds(points, int threads):
    """Each column's lowest and highest value; all infinite if any value is not finite."""
    cdef Bounding job = Bounding()
    job.read(points)
    boxes = np.full((threads, 2, job.columns + 16), np.inf)  # threads keep apart
    boxes[:, 1] = -np.inf
    job.boxes = boxes
    job.run(len(points), PIECE // job.columns, threads)
    lower, upper = boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)
    if lower[job.columns] == 0:
        lower[:], upper[:] = -np.inf, np.inf
    return lower[:job.columns], upper[:job.columns]


cdef class Move(Job):
    """Copies between the listed rows of one array and runs of consecutive rows of another."""
    cdef const uint8_t[::1] listed, packed
    cdef const int32_t[::1] rows
    cdef const int64_t[::1] ends, places, firsts  # by run; `ends` are of the runs laid end to end
    cdef Py_ssize_t size
    cdef bint taking

    def __init__(self, listed, rows, packed, lengths, places, firsts, bint taking, int threads):
        self.listed, self.rows, self.packed = bytes_of(listed), rows, bytes_of(packed)
        self.ends, self.places, self.firsts = lengths.cumsum(), places, firsts
        self.size, self.taking = packed[:1].nbytes, taking
        if listed.dtype != packed.dtype:
            raise ValueError("the arrays do not match")
        cdef Py_ssize_t run, length, room = len(packed)
        for run in range(self.ends.shape[0]):
            length = self.ends[run] - (self.ends[run - 1] if run else 0)
            if self.places[run] + length > room or self.firsts[run] + length > self.rows.shape[0]:
                raise ValueError("the arrays do not match")
        if self.size:
            self.run(self.ends[self.ends.shape[0] - 1], PIECE, threads)

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t run, skipped, begin = 0
        for run in range(self.ends.shape[0]):
            if self.ends[run] > max(start, begin) and begin < stop:
                skipped = max(start - begin, 0)
                self.copy(
                    &self.rows[self.firsts[run] + skipped],
                    <char *>&self.packed[(self.places[run] + skipped) * self.size],
                    min(stop, self.ends[run]) - begin - skipped,
                )
            begin = self.ends[run]

    cdef void copy(self, const int32_t *rows, char *packed, Py_ssize_t count) noexcept nogil:
        cdef char *listed = <char *>&self.listed[0]
        if self.size == 1:  # the usual sizes become constants
            move_rows(listed, rows, packed, count, 1, self.taking)
        elif self.size == 4:
            move_rows(listed, rows, packed, count, 4, self.taking)
        elif self.size == 8:
            move_rows(listed, rows, packed, count, 8, self.taking)
        elif self.size == 12:
            move_rows(listed, rows, packed, count, 12, self.taking)
        else:
            move_rows(listed, rows, packed, count, self.size, self.taking)


cdef inline void move_rows(
    char *listed, const int32_t *rows, char *packed, Py_ssize_t count, Py_ssize_t size, bint taking
) noexcept nogil:
    cdef Py_ssize_t i
    if taking:
        for i in range(count):
            prefetch(listed + rows[min(i + AHEAD, count - 1)] * size)
            copy_row(packed + i * size, listed + rows[i] * size, size)
    else:
        for i in range(count):
            copy_row(listed + rows[i] * size, packed + i * size, size)


def take_runs(source, rows, out, lengths, places, firsts, int threads):
    """For each run, `out[place:][:length] = source[rows[first:][:length]]`."""
    Move(source, rows, out, lengths, places, firsts, True, threads)


def put_runs(target, rows, values, lengths, places, firsts, int threads):
    """The other way, for distinct rows."""
    Move(target, rows, values, lengths, places, firsts, False, threads)


def take_rows(source, rows, out, int threads):
    """`source[rows]`, into `out` unless that is None."""
    if out is None:
        out = np.empty((len(rows), *source.shape[1:]), source.dtype)
    take_runs(source, rows, out, np.array([len(rows)]), FROM_ZERO, FROM_ZERO, threads)
    return out


def put_rows(target, rows, values, int threads):
    """`target[rows] = values`, for distinct rows."""
    put_runs(target, rows, values, np.array([len(rows)]), FROM_ZERO, FROM_ZERO, threads)


def group_rows(const group_t[::1] groups, Py_ssize_t count):
    """The rows in stable order of their group, and the size of each of `count` groups."""
    cdef Py_ssize_t rows = groups.shape[0], lanes = LANES if count <= 2 * LANES else 1
    order, sizes = np.empty(rows, np.int32), np.zeros(count, np.int64)
    if not rows:
        return order, sizes
    cdef int32_t[::1] ordered = order, cursors = np.zeros(count * lanes, np.int32)
    cdef int64_t[::1] totals = sizes
    cdef Py_ssize_t group, i, start = 0
    with nogil:
        deal(&groups[0], rows, lanes, &cursors[0], NULL)
        for group in range(count):
            for i in range(group * lanes, (group + 1) * lanes):
                totals[group] += cursors[i]
                cursors[i], start = start, start + cursors[i]
        deal(&groups[0], rows, lanes, &cursors[0], &ordered[0])
    return order, sizes


cdef inline void deal(
    const group_t *groups, Py_ssize_t rows, Py_ssize_t lanes, int32_t *cursors, int32_t *order
) noexcept nogil:
    """Advance each row's cursor, and put the row there if there is an `order`.

    Among few groups, each step would wait for the last. So stretches of the rows go side by side.
    """
    cdef Py_ssize_t i, lane, stretch = rows // LANES if lanes > 1 else 0
    for i in range(stretch):
        for lane in range(LANES):
            step(cursors + groups[lane * stretch + i] * LANES + lane, order, lane * stretch + i)
    for i in range(LANES * stretch, rows):
        step(cursors + (groups[i] + 1) * lanes - 1, order, i)


cdef inline void step(int32_t *cursor, int32_t *order, int32_t row) noexcept nogil:
    cdef int32_t place = cursor[0]
    cursor[0] = place + 1
    if order != NULL:
        order[place] = row


def find_marked(const int32_t[::1] rows, marked):
    """`np.flatnonzero(marked[rows])` for distinct rows. As bits, the marks stay in cache."""
    cdef const uint8_t[::1] bits = np.packbits(marked, bitorder="little")
    places = np.empty(np.count_nonzero(marked), np.int32)
    cdef int32_t[::1] found = places
    cdef Py_ssize_t i, count = 0
    with nogil:
        for i in range(rows.shape[0]):
            if bits[rows[i] >> 3] >> (rows[i] & 7) & 1:
                found[count] = i
                count += 1
    return places
