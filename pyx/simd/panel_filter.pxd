# The float32 filter for many columns. The routine itself is in panel_filter.pxi.

from libc.stdint cimport uint32_t

cdef enum:
    PANEL = 32  # points stored together, column by column
    STRIDE = 8  # columns between looks at the partial sums; widths are padded to a multiple

cdef struct Screening:
    int norm
    Py_ssize_t dims
    const float *inner  # for each row, the approximate distance up to which a pair surely counts
    const float *outer  # and beyond which it surely does not
    uint32_t sure[PANEL]  # for each row, as masks of the other panel's points
    uint32_t possible[PANEL]

# Screens at least the masked rows of one panel against another. Gives those with a possible pair.
ctypedef uint32_t (*Screen)(Screening *, const float *, const float *, uint32_t) noexcept nogil
