# Which cell of a grid's axis holds a value.

from libc.stdint cimport int32_t


cdef struct Axis:
    double lower, upper, origin, per_unit, last
    int32_t cells
    Py_ssize_t gap_count
    const double *gaps  # ascending (start, stop)


cdef inline Axis axis_from(axis) except *:
    """From a `grid.Axis`, which must outlive the result."""
    cdef const double[:, ::1] gaps = axis.gaps
    cdef Axis made = Axis(
        axis.lower, axis.upper, axis.origin, 1 / axis.width, axis.cells - 1, axis.cells, 0, NULL
    )
    if gaps.shape[0]:
        made.gap_count, made.gaps = gaps.shape[0], &gaps[0, 0]
    return made


cdef inline double close_gaps(double x, const Axis *axis) noexcept nogil:
    """How far x is from the origin once the gaps are cut out. Negative inside a gap."""
    cdef double before = 0, start = axis.origin
    cdef Py_ssize_t i
    for i in range(axis.gap_count):
        if x <= axis.gaps[2 * i]:
            break
        before, start = before + (axis.gaps[2 * i] - start), axis.gaps[2 * i + 1]
    return before + (x - start) if x >= start else -1


cdef inline int32_t cell_along(double x, const Axis *axis) noexcept nogil:
    """-1 outside the axis or in one of its gaps."""
    cdef double place = x - axis.origin
    if x < axis.lower or x > axis.upper:
        return -1
    if axis.gap_count:
        place = close_gaps(x, axis)
        if place < 0:
            return -1
    place *= axis.per_unit
    return <int32_t>(place if place < axis.last else axis.last)
