"""Puts points in cells: their nearest centres, their residuals, and their tiles' margins."""

from libc.math cimport INFINITY, sqrtf
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memset

from mpi_cluster.kernels.base.types cimport prefetch
from mpi_cluster.kernels.simd.panel_filter cimport PANEL, Meeting, Source
from mpi_cluster.kernels.simd.routines cimport EUCLIDEAN, pop_bit
from mpi_cluster.kernels.wide.bounds cimport (
    LONGEST, SLACK, TINY, distance_of, is_flat, margin_of_ball, least_margin
)
from mpi_cluster.kernels.wide.float32_space cimport Desk, DeskJob, Float32Space, TileView, source_of

import numpy as np

cdef enum:
    AHEAD = 4  # rows


cdef inline void prefetch_row(const Source *source, Py_ssize_t row, Py_ssize_t dims) noexcept nogil:
    cdef Py_ssize_t line, size = dims * (4 if source.floats else 8)
    cdef char *first = <char *>source.floats if source.floats else <char *>source.doubles
    for line in range(min(size // 64 + 1, 8)):
        prefetch(first + row * size + 64 * line)


cdef class RowsOnly(DeskJob):
    """A job in which only the rows have a reach, and nothing has slack."""
    cdef float[PANEL] zeros

    cdef Meeting *meeting(self, int thread) noexcept nogil:
        cdef Meeting *meeting = &self.desk(thread).meeting
        meeting.lanes, meeting.lane_reach, meeting.lane_slack = PANEL, self.zeros, self.zeros
        return meeting


cdef class Assign(RowsOnly):
    cdef Source source
    cdef const int32_t[::1] rows
    cdef const double[::1] origin
    cdef float *panels
    cdef Py_ssize_t centres
    cdef float guess
    cdef int32_t[::1] cells
    cdef float[::1] distances

    cdef uint32_t search(self, Meeting *meeting, uint32_t rows, int32_t *cells) noexcept nogil:
        """Gives the rows that have a centre in reach."""
        cdef Py_ssize_t panel, first
        cdef uint32_t hit, lanes, found = 0
        cdef int row, lane, best
        for panel in range((self.centres + PANEL - 1) // PANEL):
            first = panel * PANEL
            hit = self.filter.screen(
                self.shape, meeting, self.panels + first * self.shape.width, rows
            )
            found |= hit
            while hit:
                row = pop_bit(&hit)
                lanes = meeting.possible[row]
                best = pop_bit(&lanes)
                while lanes:
                    lane = pop_bit(&lanes)
                    best = lane if meeting.sums[row][lane] < meeting.sums[row][best] else best
                cells[row] = min(first + best, self.centres - 1)
                meeting.reach[row] = distance_of(self.shape, meeting.sums[row][best])
        return found

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Desk *desk = self.desk(thread)
        cdef Meeting *meeting = self.meeting(thread)
        cdef uint32_t rest, rows = 0xFFFFFFFFu >> (PANEL - (stop - start))
        cdef Py_ssize_t row
        for row in range(stop - start):
            self.filter.read(self.shape, &self.source, self.rows[start + row], desk.point)
            self.filter.offset(
                self.shape, desk.point, &self.origin[0], meeting.rows + row * self.shape.width
            )
            meeting.reach[row] = self.guess
        rows = rest = rows & ~self.search(meeting, rows, &self.cells[start])
        while rest:
            meeting.reach[pop_bit(&rest)] = INFINITY
        if rows:
            self.search(meeting, rows, &self.cells[start])
        for row in range(stop - start):
            self.distances[start + row] = meeting.reach[row]


def nearest_centres(
    Float32Space space32, vectors, rows, const double[:, ::1] centres, origin, float guess,
    int threads,
):
    """For some rows: about the nearest centre, and how far. It is quickest within `guess`."""
    cdef Assign job = Assign()
    cdef Py_ssize_t centre, count = centres.shape[0], width = space32.shape.width
    cdef float[:, ::1] residuals = np.zeros((count, width), np.float32)
    cdef float[::1] panels = np.empty((count + PANEL + 1) * width, np.float32)
    job.prepare(space32, threads)
    job.source, job.rows, job.origin, job.guess = source_of(vectors), rows, origin, guess
    job.panels, job.centres = <float *>(<size_t>&panels[15] & ~<size_t>63), count
    for centre in range(count):
        job.filter.offset(job.shape, &centres[centre, 0], &job.origin[0], &residuals[centre, 0])
    job.pack(&residuals[0, 0], count, job.panels)
    job.cells = cells = np.empty(len(rows), np.int32)
    job.distances = distances = np.empty(len(rows), np.float32)
    job.run(len(rows), PANEL, threads)
    return cells, distances


cdef class Residuals(DeskJob):
    cdef Source source
    cdef const int32_t[::1] rows, cells
    cdef const double[:, ::1] centres
    cdef float[:, ::1] residuals
    cdef float[::1] lengths

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef double *point = self.desk(thread).point
        cdef float *residual
        cdef float length
        cdef Py_ssize_t at, dims = self.shape.dims, width = self.shape.width
        for at in range(start, stop):
            residual = &self.residuals[at, 0]
            if at + AHEAD < stop:
                prefetch_row(&self.source, self.rows[at + AHEAD], dims)
            memset(residual + dims, 0, (width - dims) * sizeof(float))
            self.filter.read(self.shape, &self.source, self.rows[at], point)
            length = self.shift_between(point, &self.centres[self.cells[at], 0], residual)
            length = distance_of(self.shape, length)
            if not length <= LONGEST:
                length = INFINITY
                memset(residual, 0, dims * sizeof(float))
            self.lengths[at] = length


def fill_residuals(
    Float32Space space32, vectors, rows, cells, centres, residuals, lengths, int threads
):
    """Fill in the residuals and the lengths of some rows, which are in the given cells."""
    cdef Residuals job = Residuals()
    job.prepare(space32, threads)
    job.source, job.rows, job.cells, job.centres = source_of(vectors), rows, cells, centres
    job.residuals, job.lengths = residuals, lengths
    job.run(len(rows), 1 + (1 << 16) // space32.shape.width, threads)


def slacks_of(lengths, lost):
    """`lost` is how far float64 may have moved each point, in the residuals' unit."""
    with np.errstate(over="ignore"):
        return (SLACK * lengths + (TINY + lost)).astype(np.float32)


cdef class Margins(RowsOnly):
    cdef TileView tiles
    cdef float[:, ::1] margins
    cdef float reach

    cdef inline void lower(self, float *least, const float *sums, const float *own) noexcept nogil:
        cdef float excess
        cdef int lane
        cdef bint rooted = self.shape.norm == EUCLIDEAN and not is_flat(self.shape)
        for lane in range(PANEL):
            excess = (sqrtf(sums[lane]) if rooted else sums[lane]) - own[lane]
            least[lane] = excess if excess < least[lane] else least[lane]

    cdef void work(self, Py_ssize_t tile, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Meeting *meeting = self.meeting(thread)
        cdef float *panels = self.desk(thread).panels
        cdef Py_ssize_t begin = self.tiles.starts[tile], size = self.tiles.starts[tile + 1] - begin
        cdef Py_ssize_t group, first, row, panel, lane, width = self.shape.width
        cdef Py_ssize_t centres = self.tiles.centres.shape[0]
        cdef const double *origin = &self.tiles.centres[self.tiles.cells[tile], 0]
        cdef float[PANEL][PANEL] least
        cdef float[PANEL] apart, own
        cdef float coarse, excess, length = 0, slack = 0
        cdef uint32_t near, rest
        self.pack(&self.tiles.residuals[begin, 0], size, panels)
        for lane in range(begin, begin + size):
            length = max(length, self.tiles.lengths[lane])
            slack = max(slack, self.tiles.slacks[lane])
        for group in range((centres + PANEL - 1) // PANEL):
            first = group * PANEL
            near = 0
            for row in range(min(centres - first, PANEL)):
                apart[row] = distance_of(self.shape, self.shift_between(
                    &self.tiles.centres[first + row, 0], origin, meeting.rows + row * width
                ))
                coarse = margin_of_ball(self.shape, apart[row], length, slack)
                self.margins[tile, first + row] = coarse
                if coarse > self.reach + length / 2:  # which is plenty
                    continue
                meeting.reach[row], near = INFINITY, near | 1u << row
                for lane in range(PANEL):
                    least[row][lane] = INFINITY
            for panel in range((size + PANEL - 1) // PANEL if near else 0):
                for lane in range(PANEL):
                    own[lane] = self.tiles.lengths[begin + min(panel * PANEL + lane, size - 1)]
                    own[lane] *= own[lane] if is_flat(self.shape) else 1
                rest = self.filter.screen(self.shape, meeting, panels + panel * PANEL * width, near)
                while rest:
                    row = pop_bit(&rest)
                    self.lower(least[row], meeting.sums[row], own)
            while near:
                row, excess = pop_bit(&near), INFINITY
                for lane in range(PANEL):
                    excess = min(excess, least[row][lane])
                self.margins[tile, first + row] = least_margin(
                    self.shape, excess, apart[row], length, slack
                )


def fill_margins(Float32Space space32, tiles, float reach, int threads):
    """For each tile and centre, the least margin of its points; only roughly, if past `reach`."""
    cdef Margins job = Margins()
    job.prepare(space32, threads)
    job.tiles, job.margins, job.reach = TileView(tiles), tiles.margins, reach
    job.run(job.tiles.count, 1, threads)


def sums_by_cell(const float[:, ::1] residuals, const int32_t[::1] cells, Py_ssize_t count):
    cdef double[:, ::1] sums = np.zeros((count, residuals.shape[1]))
    cdef Py_ssize_t row, axis
    cdef double *total
    for row in range(residuals.shape[0]):
        total = &sums[cells[row], 0]
        for axis in range(residuals.shape[1]):
            total[axis] += residuals[row, axis]
    return np.asarray(sums)
