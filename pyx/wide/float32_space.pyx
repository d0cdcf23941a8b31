"""What the kernels for many columns share: how float32 rows are measured, and room to do it."""

from cpython.pycapsule cimport PyCapsule_GetPointer

from mpi_cluster.kernels.base.rows cimport RowJob
from mpi_cluster.kernels.simd.panel_filter cimport PADDING, PANEL, STRIDE
from mpi_cluster.kernels.simd.routines cimport EUCLIDEAN, LANES

import numpy as np

from mpi_cluster.kernels.base.cpu import vector_module

TILE_POINTS, PANEL_POINTS = TILE, PANEL


cdef class Float32Space:
    def __init__(self, int norm, Py_ssize_t dims, periods, double scale):
        """`scale` is a power of two that brings usual distances near 1."""
        cdef Py_ssize_t width = (dims + PADDING - 1) // PADDING * PADDING
        cdef const double[::1] exact_periods
        self.shape = Shape(norm, dims, width, scale, NULL, NULL, (dims + 32) * 2.0 ** -23)
        self.filter = (<Filter *>PyCapsule_GetPointer(vector_module().panel_filter, NULL))[0]
        self.zeros = np.zeros(width, np.float32)
        if periods is not None:
            self.periods = exact_periods = np.array(periods, np.float64)
            padded = np.full(width, np.inf, np.float32)
            with np.errstate(over="ignore"):
                padded[:dims] = self.periods * scale
            self.scaled_periods = padded
            self.shape.periods = &exact_periods[0]
            self.shape.scaled_periods = &self.scaled_periods[0]

    @property
    def norm(self):
        return self.shape.norm

    @property
    def scale(self):
        return self.shape.scale

    @property
    def width(self):
        return self.shape.width

    def reach(self, reduced):
        """Reduced distances as the float32 ones that the filter takes. Negative for NO_REACH."""
        with np.errstate(over="ignore", invalid="ignore"):
            distances = np.sqrt(reduced) if self.shape.norm == EUCLIDEAN else reduced
            scaled = np.where(reduced < 0, NO_REACH, distances * self.shape.scale)
            return scaled.astype(np.float32)


cdef class DeskJob(Job):
    cdef int prepare(self, Float32Space space32, int threads) except -1:
        cdef Py_ssize_t width = space32.shape.width, header = sizeof(Desk) // 4 + 16
        cdef Desk *desk
        cdef int thread
        self.space32, self.shape, self.filter = space32, &space32.shape, space32.filter
        self.threads = threads
        self.desks = np.zeros((threads, header + (TILE + PANEL + 5) * width + 4 * LANES), "f4")
        for thread in range(threads):
            desk = self.desk(thread)
            desk.panels = <float *>(<size_t>&self.desks[thread, header] & ~<size_t>63)
            desk.meeting.rows = desk.panels + TILE * width
            desk.shift = desk.meeting.rows + PANEL * width
            desk.point = <double *>(desk.shift + width)
            desk.other = desk.point + width
        return 0

    cdef Desk *desk(self, int thread) noexcept nogil:
        return <Desk *>&self.desks[thread, 0]

    cdef void pack(self, const float *rows, Py_ssize_t count, float *panels) noexcept nogil:
        """Turn rows into panels. The last row fills the lanes that are left."""
        cdef Py_ssize_t place, stride, i, width = self.shape.width
        cdef const float *row
        cdef float *lane
        for place in range((count + PANEL - 1) // PANEL * PANEL):
            row = rows + min(place, count - 1) * width
            lane = panels + place // PANEL * PANEL * width + place % PANEL
            for stride in range((self.shape.dims + STRIDE - 1) // STRIDE):
                for i in range(STRIDE):
                    lane[(stride * STRIDE + i) * PANEL] = row[stride * STRIDE + i]

    cdef float shift_between(
        self, const double *centre, const double *origin, float *shift
    ) noexcept nogil:
        """Store a point less an origin, and give the sum for their distance."""
        self.filter.offset(self.shape, centre, origin, shift)
        return self.filter.shifted(self.shape, shift, &self.space32.zeros[0], shift)


cdef class TileView:
    """The arrays of `wide.tiles.Tiles`."""

    def __init__(self, tiles):
        self.tiles, self.source, self.count = tiles, source_of(tiles.vectors), len(tiles.cells)
        self.rows, self.starts, self.cells = tiles.rows, tiles.starts, tiles.cells
        self.residuals, self.lengths, self.slacks = tiles.residuals, tiles.lengths, tiles.slacks
        self.margins, self.centres = tiles.margins, tiles.centres


cdef Source source_of(vectors) except *:
    """Good for as long as the `Vectors` live."""
    cdef RowJob points = RowJob()
    cdef const double[::1] divisors = vectors.divisors
    points.read(vectors.points)
    if divisors is None or not divisors.shape[0]:
        return Source(points.floats, points.doubles, NULL, 0)
    return Source(points.floats, points.doubles, &divisors[0], vectors.divided)
