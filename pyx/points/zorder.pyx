"""Each point's cell as a Z-order code, on one grid for all or on a grid per cluster.

A point in no cell has the code -1.
"""


from mpi_cluster.kernels.points.binning cimport Axis, axis_from, cell_along
from mpi_cluster.kernels.base.rows cimport RowJob
from mpi_cluster.kernels.base.geometry cimport image_from, middle
from mpi_cluster.kernels.base.types cimport real

import numpy as np

cdef enum:
    PIECE = 1 << 11  # rows: they stay in cache from one axis to the next
    MOST_AXES = 63


cdef class Coding(RowJob):
    cdef int dims
    cdef int64_t spread[1 << SPREAD_BITS]

    cdef prepare(self, points, int dims):
        self.read(points)
        self.dims = dims
        fill_spread(self.spread, dims)


cdef class GridCoding(Coding):
    cdef Axis axes[MOST_AXES]
    cdef int64_t[::1] codes

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t axis, first = start * self.columns
        cdef int64_t *codes = &self.codes[start]
        for axis in range(self.dims):
            if self.floats:
                add_axis(self, self.floats + first, stop - start, axis, codes)
            else:
                add_axis(self, self.doubles + first, stop - start, axis, codes)


cdef void add_axis(
    GridCoding job, const real *rows, Py_ssize_t count, int index, int64_t *codes
) noexcept nogil:
    cdef Axis axis = job.axes[index]
    cdef Py_ssize_t i, dims = job.dims
    cdef int32_t cell
    cdef int shift
    for i in range(count):
        cell, shift = cell_along(rows[i * dims + index], &axis), index
        if cell < 0:
            codes[i] = -1
            continue
        while cell >> SPREAD_BITS:
            codes[i] |= job.spread[cell & ((1 << SPREAD_BITS) - 1)] << shift
            cell, shift = cell >> SPREAD_BITS, shift + SPREAD_BITS * dims
        codes[i] |= job.spread[cell] << shift


def grid_codes(points, axes, int threads):
    """The codes on a grid with a `grid.Axis` per column. They must fit 63 bits."""
    cdef GridCoding job = GridCoding()
    if not points.shape[1] == len(axes) <= MOST_AXES:
        raise ValueError("one axis for each column is needed")
    job.prepare(points, len(axes))
    for i, axis in enumerate(axes):
        job.axes[i] = axis_from(axis)
    job.codes = codes = np.zeros(len(points), np.int64)
    job.run(len(points), PIECE, threads)
    return codes


def coordinates_of(const int64_t[::1] codes, int dims):
    """The cells' whole-number coordinates, as float64 rows."""
    result = np.empty((codes.shape[0], dims))
    cdef double[:, ::1] cells = result
    cdef int axis, bits = min(63 // dims, 31)
    cdef Py_ssize_t i
    with nogil:
        for i in range(codes.shape[0]):
            for axis in range(dims):
                cells[i, axis] = coordinate(codes[i], axis, dims, bits)
    return result


cdef class BoxCoding(Coding):
    cdef const int32_t[::1] labels
    cdef const int64_t[::1] chosen
    cdef const double[::1] periods
    cdef double[:, :, ::1] frames  # label + 1, axis: seam, half the lower bound, cells per 2 units
    cdef int levels
    cdef bint is_wide
    cdef int32_t[::1] narrow
    cdef int64_t[::1] wide

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef int64_t codes[PIECE]
        cdef const int32_t *labels = &self.labels[start]
        cdef Py_ssize_t i, axis, first = start * self.columns, count = stop - start
        for i in range(count):
            codes[i] = -1 if labels[i] < 0 else <int64_t>labels[i] << self.dims * self.levels
        for axis in range(self.dims):
            if self.floats:
                add_side(self, self.floats + first, labels, count, axis, codes)
            else:
                add_side(self, self.doubles + first, labels, count, axis, codes)
        if self.is_wide:
            for i in range(count):
                self.wide[start + i] = codes[i]
        else:
            for i in range(count):
                self.narrow[start + i] = <int32_t>codes[i]


cdef void add_side(
    BoxCoding job, const real *rows, const int32_t *labels, Py_ssize_t count, int axis,
    int64_t *codes,
) noexcept nogil:
    cdef const real *column = rows + job.chosen[axis]
    cdef const double *frames = &job.frames[1, axis, 0]
    cdef const double *frame
    cdef double place, period = job.periods[axis], last = (1 << job.levels) - 1
    cdef Py_ssize_t i, columns = job.columns, stride = 3 * job.dims
    for i in range(count):
        frame = frames + labels[i] * stride
        place = (0.5 * image_from(column[i * columns], frame[0], period) - frame[1]) * frame[2]
        place = place if place < last else last
        codes[i] |= job.spread[<int32_t>(place if place > 0 else 0)] << axis


def box_codes(
    points, labels, columns, const double[:, ::1] lower, const double[:, ::1] upper, periods,
    int levels, int threads,
):
    """Each row's label, above its code in that label's own box halved `levels` times.

    Only `columns` are read, and the boxes and periods are of those. int32 if that is enough.
    """
    cdef BoxCoding job = BoxCoding()
    cdef Py_ssize_t label, axis
    cdef double low, high, half_side
    job.prepare(points, len(columns))
    job.labels, job.chosen, job.periods, job.levels = labels, columns, periods, levels
    job.frames = np.zeros((lower.shape[0] + 1, job.dims, 3))
    for axis in range(job.dims):
        job.frames[0, axis, 0] = -0.5 * job.periods[axis]
        for label in range(lower.shape[0]):
            low, high = lower[label, axis], upper[label, axis]
            half_side = 0.5 * high - 0.5 * low
            job.frames[label + 1, axis, 0] = middle(low, high) - 0.5 * job.periods[axis]
            job.frames[label + 1, axis, 1] = 0.5 * low
            job.frames[label + 1, axis, 2] = (1 << levels) / half_side if half_side > 0 else 0
    if <int64_t>lower.shape[0] << job.dims * levels <= 0x80000000LL:
        job.narrow = codes = np.empty(len(points), np.int32)
    else:
        job.is_wide = True
        job.wide = codes = np.empty(len(points), np.int64)
    job.run(len(points), PIECE, threads)
    return codes
