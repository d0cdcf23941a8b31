"""The steps on a density image that SciPy lacks: thinning ridges, basins, and hills.

Images have up to 3 axes. Cells are numbered in C order, and a tie goes to a lower number.
"""

from libc.math cimport fabs, sqrt
from libc.stdint cimport int32_t, uint8_t

from mpi_cluster.kernels.base.unionfind cimport find, flatten, join

import numpy as np


cdef struct Lattice:
    Py_ssize_t dims
    Py_ssize_t sides[3]
    Py_ssize_t strides[3]
    Py_ssize_t at[3]  # the current cell


cdef Lattice lattice_of(shape) except *:
    cdef Lattice lattice
    cdef Py_ssize_t axis, stride = 1
    if len(shape) > 3:
        raise ValueError("at most 3 axes are possible")
    lattice.dims = len(shape)
    for axis in reversed(range(lattice.dims)):
        lattice.sides[axis], lattice.strides[axis], lattice.at[axis] = shape[axis], stride, 0
        stride *= lattice.sides[axis]
    return lattice


cdef inline void advance(Lattice *lattice) noexcept nogil:
    cdef Py_ssize_t axis
    for axis in range(lattice.dims - 1, -1, -1):
        lattice.at[axis] += 1
        if lattice.at[axis] < lattice.sides[axis]:
            return
        lattice.at[axis] = 0


cdef inline Py_ssize_t step(const Lattice *lattice, Py_ssize_t axis, int sign) noexcept nogil:
    """From the current cell to its neighbour. Beyond the border lies the cell's own reflection."""
    cdef bint within = <size_t>(lattice.at[axis] + sign) < <size_t>lattice.sides[axis]
    return sign * lattice.strides[axis] * within


cdef inline double slope(
    const double *cell, const Lattice *lattice, Py_ssize_t axis
) noexcept nogil:
    return (cell[step(lattice, axis, 1)] - cell[step(lattice, axis, -1)]) / 2


cdef inline double least_part(const double *parts, Py_ssize_t dims) noexcept nogil:
    """The nearest direction to a vector moves along its 1, 2 or 3 largest parts: the least one."""
    cdef double a = fabs(parts[0])
    cdef double b = fabs(parts[1]) if dims > 1 else 0, c = fabs(parts[2]) if dims > 2 else 0
    cdef double first = max(a, b, c), second = max(min(a, b), min(max(a, b), c))
    cdef double two = (first + second) * sqrt(0.5), three = (a + b + c) * sqrt(1.0 / 3)
    if three > max(first, two):
        return min(a, b, c)
    return second if two > first else first


def gradient_ridges(image):
    """The central-difference gradient's magnitude, and where it peaks along its own direction."""
    magnitudes, ridges = np.empty(image.shape), np.empty(image.shape, bool)
    cdef const double[::1] value = image.reshape(-1)
    cdef double[::1] magnitude = magnitudes.reshape(-1)
    cdef uint8_t[::1] ridge = ridges.reshape(-1).view(np.uint8)
    cdef Lattice lattice = lattice_of(image.shape)
    cdef Py_ssize_t cell, axis, ahead, behind
    cdef double total, least, own
    cdef double parts[3]
    cdef int sign
    with nogil:
        for cell in range(value.shape[0]):
            total = 0
            for axis in range(lattice.dims):
                parts[axis] = slope(&value[cell], &lattice, axis)
                total += parts[axis] * parts[axis]
            magnitude[cell] = sqrt(total)
            advance(&lattice)
        for cell in range(value.shape[0]):
            for axis in range(lattice.dims):
                parts[axis] = slope(&value[cell], &lattice, axis)
            least, ahead, behind = least_part(parts, lattice.dims), cell, cell
            for axis in range(lattice.dims):
                sign = (parts[axis] >= least) - (parts[axis] <= -least)
                ahead += step(&lattice, axis, sign)
                behind += step(&lattice, axis, -sign)
            own = magnitude[cell]
            ridge[cell] = (own > magnitude[ahead]) & (own >= magnitude[behind])
            advance(&lattice)
    return magnitudes, ridges


def basins(image, fields):
    """Each cell's basin, numbered from 0. A cell drains to the lowest of its face neighbours.

    `fields` is flat. A cell drains only within its own field, unless that is -1.
    """
    numbers = np.empty(image.size, np.int32)
    cdef const double[::1] value = image.reshape(-1)
    cdef const int32_t[::1] field = fields
    cdef int32_t[::1] basin = numbers, drain = np.empty(image.size, np.int32)
    cdef Lattice lattice = lattice_of(image.shape)
    cdef Py_ssize_t cell, axis, lowest, other
    cdef int32_t count = 0
    cdef bint passable
    with nogil:
        for cell in range(value.shape[0]):
            lowest = cell
            for axis in range(lattice.dims):
                other = cell + step(&lattice, axis, -1)
                passable = (field[cell] < 0) | (field[cell] == field[other]) if other != cell else 0
                lowest = other if passable & (value[other] <= value[lowest]) else lowest
                other = cell + step(&lattice, axis, 1)
                passable = (field[cell] < 0) | (field[cell] == field[other])
                lowest = other if passable & (value[other] < value[lowest]) else lowest
            drain[cell], basin[cell] = lowest, count
            count += lowest == cell
            advance(&lattice)
        for cell in range(value.shape[0]):
            basin[cell] = basin[find(&drain[0], cell)]
    return numbers.reshape(image.shape)


def join_hills(seeds, peaks, const int32_t[:, ::1] pairs, const double[::1] valleys):
    """For each hill, the lowest-numbered one that it is joined to by `pairs`, taken in order.

    Two groups stay apart if they hold different `seeds` (-1 is none), or if both hold `peaks`
    above the pair's entry in `valleys`.
    """
    groups = np.arange(len(seeds), dtype=np.int32)
    cdef int32_t[::1] parent = groups, seed = seeds.copy()
    cdef double[::1] peak = peaks.copy()
    cdef Py_ssize_t i
    cdef int32_t a, b, root
    with nogil:
        for i in range(pairs.shape[0]):
            a, b = find(&parent[0], pairs[i, 0]), find(&parent[0], pairs[i, 1])
            if a == b or min(peak[a], peak[b]) > valleys[i]:
                continue
            if seed[a] == seed[b] or min(seed[a], seed[b]) < 0:
                root = join(&parent[0], a, b)
                seed[root], peak[root] = max(seed[a], seed[b]), max(peak[a], peak[b])
        flatten(&parent[0], parent.shape[0])
    return groups
