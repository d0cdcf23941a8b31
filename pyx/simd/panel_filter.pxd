# The float32 filter for many columns. The routines are in panel_filter.pxi, and the proof of what
# their sums mean is in wide/bounds.pxd.

from libc.stdint cimport uint32_t

cdef extern from *:
    """
    #define CLIPPED 1e15f
    #define FAR 1e14f
    """
    const float CLIPPED  # the largest float32 coordinate, so that no sum overflows
    const float FAR  # a distance from here up may have been shortened by that

cdef enum:
    PANEL = 32  # points stored together, column by column
    STRIDE = 8  # columns between looks at the partial sums
    PADDING = 16  # float32 rows are filled with zeros to a multiple of this

cdef struct Shape:
    int norm
    Py_ssize_t dims, width  # without and with the padding
    double scale  # a power of two, from the points' unit to that of float32 rows
    const double *periods  # or NULL
    const float *scaled_periods
    float rounding  # relative, of a float32 distance

cdef struct Source:  # points, row by row
    const float *floats  # one of these two is NULL
    const double *doubles
    const double *divisors  # NULL, or what each row is to be divided by,
    Py_ssize_t divided  # in so many of its columns

# Up to PANEL rows against a panel's lanes. A pair counts within the greater of its two reaches.
cdef struct Meeting:
    float *rows
    float reach[PANEL]
    float slack[PANEL]
    int lanes  # that are in use
    Py_ssize_t blind  # kept by `screen`: strides before its first look, in fixed point
    const float *lane_reach
    const float *lane_slack
    # For each row that `screen` gives:
    float sums[PANEL][PANEL]
    uint32_t possible[PANEL]  # the lanes that may count
    uint32_t sure[PANEL]  # and those that are surely within the row's own reach

cdef struct Filter:
    # Of the masked rows, those with a possible pair.
    uint32_t (*screen)(const Shape *, Meeting *, const float *panel, uint32_t rows) noexcept nogil
    # A point in float64.
    void (*read)(const Shape *, const Source *, Py_ssize_t row, double *point) noexcept nogil
    # A point less an origin, as a float32 row. The padding is left alone.
    void (*offset)(const Shape *, const double *point, const double *origin, float *) noexcept nogil
    # Stores a row plus a shift, and gives the sum for its distance from zero.
    float (*shifted)(const Shape *, const float *row, const float *shift, float *) noexcept nogil
    # The exact reduced distance. It reads 15 values past the first point.
    double (*exact)(const Shape *, const double *, const double *) noexcept nogil
