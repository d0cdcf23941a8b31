# Coordinates on periodic axes, and the middle of a box.

from libc.math cimport floor


cdef inline double image_from(double x, double start, double period) noexcept nogil:
    """The periodic image of x in [start, start + period). An open axis starts at -infinity."""
    if x < start or x >= start + period:
        return x - period * floor((x - start) / period)
    return x


cdef inline double middle(double lower, double upper) noexcept nogil:
    return 0.5 * lower + 0.5 * upper  # cannot overflow
