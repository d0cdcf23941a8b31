# What float32 sums prove about exact distances, between two points and between cells.
#
# Write u = 2^-24, d for the columns, and |x| for a point's distance from the centre of its cell:
# its *length*. Only speed depends on where the centres are, or on which cell a point is in.
#
# Points. A point's *residual* is the point less its centre, in float64, then rounded to float32,
# which moves it by at most u|x|. To meet y of cell b, that of x of cell a gets the *shift* s from
# a's centre to b's, rounded likewise, and that sum is rounded too. Across a periodic edge, the gap
# and the period, each under 2(|x| + |s| + |y|), are rounded once more. As |s| <= |x| + |y| + r for
# points r apart, all this changes r by under u(10|x| + 10|y| + 5r). A float32 sum of d terms, in
# any order, errs by under (d + 3)u of itself, and the exact routine by far less. So the float32
# distance is within
#
#     rounding * r + slack(x) + slack(y),  for rounding = 2(d + 32)u and slack(x) = 16u|x| + floor
#
# of the exact one. The spare half pays for the few float32 steps that apply a bound. The floor is
# TINY, for squares that underflow, plus whatever float64 lost in turning or wrapping the point.
# Shifts are CLIPPED, which only shortens distances from FAR up: those prove no upper bound. A point
# of over LONGEST has infinite length and slack, so all of its pairs go to the exact routine.
#
# Cells. For centres a and b, D apart, a point's *margin* towards a is
#
#     (|x - b|^2 - |x - a|^2) / 2D   in open Euclidean space: its distance from the bisector;
#     (|x - b| - |x - a|) / 2        in any other, by the triangle inequality.
#
# Neither changes faster than the point moves, and swapping a and b changes the sign. So any x and
# y are at least margin(x, towards a) + margin(y, towards b) apart. Every distance here is at most
# span = D + |x|, and is found to within rounding * span, for a point within slack(x) of x.
# The margin is therefore found to within 3 rounding * span^2 / D + slack(x) in the first form, and
# 3 rounding * span + slack(x) in the second. `least_margin` takes off 4 for 3, and so covers the
# float32 sum of two margins. A coarser bound, which also holds where D is FAR or too NEAR to
# divide by, is the margin of the centre itself, D / 2, less |x|.

from libc.math cimport INFINITY, sqrtf

from mpi_cluster.kernels.simd.panel_filter cimport FAR, Shape
from mpi_cluster.kernels.simd.routines cimport EUCLIDEAN

cdef extern from *:
    """
    #define TINY 1e-15f
    #define NEAR 1e-9f
    #define LONGEST 1e12f
    #define SLACK 0x1p-20f
    """
    const float TINY, NEAR, LONGEST, SLACK


cdef inline float distance_of(const Shape *shape, float total) noexcept nogil:
    return sqrtf(total) if shape.norm == EUCLIDEAN else total


cdef inline float at_least(const Shape *shape, float distance, float slack) noexcept nogil:
    """The least exact distance that a float32 one may stand for."""
    return distance * (1 - shape.rounding) - slack


cdef inline float at_most(const Shape *shape, float distance, float slack) noexcept nogil:
    return (distance + slack) * (1 + shape.rounding) if distance < FAR else INFINITY


cdef inline bint is_flat(const Shape *shape) noexcept nogil:
    return shape.norm == EUCLIDEAN and not shape.periods


cdef inline float margin_of_ball(
    const Shape *shape, float apart, float length, float slack
) noexcept nogil:
    return apart / 2 - length - 4 * shape.rounding * (apart + length) - slack


cdef inline float margin_slope(const Shape *shape, float apart) noexcept nogil:
    """What `least_margin` gains for each unit of excess."""
    if not NEAR <= apart < FAR:
        return 0
    return 0.5 / apart if is_flat(shape) else 0.5


cdef inline float least_margin(
    const Shape *shape, float excess, float apart, float length, float slack
) noexcept nogil:
    """`excess` is the formula's numerator, and `apart` is D. The other two may be overstated."""
    cdef float span = apart + length, error = 4 * shape.rounding * span
    if not NEAR <= apart < FAR:
        return margin_of_ball(shape, apart, length, slack)
    error *= span / apart if is_flat(shape) else 1
    return excess * margin_slope(shape, apart) - error - slack
