"""Has a scan's guests meet only the tiles that they ask for, in a search for their nearest.

A task is one tile and a run of its askers. The scan screens them, and uses the pairs. A guest's
first tile would offer it many points that later ones push out. So there its sums with all of the
tile are held back, until they have shown how far it must reach.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcpy

from mpi_cluster.kernels.base.jobs cimport Job
from mpi_cluster.kernels.base.types cimport prefetch
from mpi_cluster.kernels.simd.panel_filter cimport PANEL, Meeting, Shape
from mpi_cluster.kernels.simd.routines cimport EUCLIDEAN
from mpi_cluster.kernels.wide.bounds cimport at_most, distance_of
from mpi_cluster.kernels.wide.float32_space cimport TILE_PANELS, TileView
from mpi_cluster.kernels.wide.pair_scan cimport NO_TAG, PairScan, Turn

import numpy as np

cdef enum:
    AHEAD = 4  # askers


cdef inline float enough_for(const float *sums, int size, int count) noexcept nogil:
    """A sum that at least `count` of these do not pass: from the least in each lane."""
    cdef float[PANEL] least
    cdef int[PANEL] below
    cdef float enough = INFINITY
    cdef int lane, i
    for lane in range(PANEL):
        least[lane], below[lane] = INFINITY, 0
    for i in range((size + PANEL - 1) // PANEL):
        for lane in range(PANEL):
            least[lane] = min(least[lane], sums[i * PANEL + lane])
    for i in range(PANEL):
        for lane in range(PANEL):
            below[lane] += least[i] <= least[lane]
    for lane in range(PANEL):
        enough = min(enough, least[lane] if below[lane] >= count else INFINITY)
    return enough


cdef class Probing(Job):
    cdef PairScan scan
    cdef const int32_t[::1] askers, homes
    cdef const int64_t[:, ::1] tasks
    cdef int count

    cdef void hold_back(self, Turn *turn) noexcept nogil:
        """In place of the scan's `flush`."""
        cdef const Shape *shape = self.scan.shape
        cdef Meeting *meeting = &turn.desk.meeting
        cdef float[PANEL][TILE_PANELS * PANEL] sums
        cdef float[PANEL] limits
        cdef float reach, slack = 0
        cdef int row, panel, lane, size = turn.tile.size
        cdef int32_t first = turn.tile.first
        cdef uint32_t lanes, rows = 0xFFFFFFFFu >> (PANEL - turn.waiting)
        if not turn.packed:
            self.scan.pack(&self.scan.hosts.residuals[first, 0], size, turn.desk.panels)
            turn.packed = True
        for row in range(turn.waiting):
            meeting.reach[row] = INFINITY
        meeting.lane_reach, meeting.lane_slack = &self.scan.reaches[0], &self.scan.slacks[0]
        for panel in range(turn.panel_count):
            meeting.lanes = turn.panels[panel].size
            self.scan.filter.screen(
                shape, meeting, turn.desk.panels + panel * PANEL * shape.width, rows
            )
            for row in range(turn.waiting):
                memcpy(&sums[row][panel * PANEL], meeting.sums[row], PANEL * sizeof(float))
        for lane in range(size):
            slack = max(slack, self.scan.slacks[first + lane])
        for row in range(turn.waiting):
            for lane in range(size, turn.panel_count * PANEL):
                sums[row][lane] = INFINITY
            reach = distance_of(shape, enough_for(sums[row], size, self.count))
            reach = at_most(shape, reach, meeting.slack[row] + slack)
            reach = min(reach, self.scan.reaches[turn.points[row]])
            reach = at_most(shape, reach, meeting.slack[row] + slack)
            limits[row] = reach * reach if shape.norm == EUCLIDEAN else reach
        for panel in range(turn.panel_count):
            for row in range(turn.waiting):
                memcpy(meeting.sums[row], &sums[row][panel * PANEL], PANEL * sizeof(float))
                lanes = 0
                for lane in range(turn.panels[panel].size):
                    lanes |= <uint32_t>(meeting.sums[row][lane] <= limits[row]) << lane
                meeting.possible[row] = lanes
            self.scan.consume(turn, turn.panels[panel].first, rows)
        turn.waiting = 0

    cdef void work(self, Py_ssize_t task, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Turn turn
        cdef Py_ssize_t i, line, tile = self.tasks[task, 0], last = self.tasks[task, 2] - 1
        cdef Py_ssize_t width = self.scan.shape.width
        cdef int32_t asker, point, home = -1, cell = self.scan.hosts.cells[tile]
        cdef bint is_first = self.count and (tile == 0 or self.scan.hosts.cells[tile - 1] != cell)
        turn.desk = self.scan.desk(thread)
        cdef Meeting *meeting = &turn.desk.meeting
        self.scan.begin(&turn, tile)
        for i in range(self.tasks[task, 1], last + 1):
            asker = self.askers[min(i + AHEAD, last)]
            for line in range(min(width // 16, 24)):
                prefetch(&self.scan.guests.residuals[asker, 16 * line])
            prefetch(&self.scan.reaches[self.scan.first_guest + asker])
            prefetch(&self.scan.slacks[self.scan.first_guest + asker])
            prefetch(&self.homes[asker])
            asker = self.askers[i]
            point = self.scan.first_guest + asker
            if self.homes[asker] != home:
                home = self.homes[asker]
                self.scan.filter.offset(
                    self.scan.shape, &self.scan.hosts.centres[home, 0],
                    &self.scan.hosts.centres[cell, 0], turn.desk.shift,
                )
            turn.totals[turn.waiting] = self.scan.filter.shifted(
                self.scan.shape, &self.scan.guests.residuals[asker, 0], turn.desk.shift,
                meeting.rows + turn.waiting * width,
            )
            turn.points[turn.waiting], turn.tags[turn.waiting] = point, NO_TAG
            meeting.reach[turn.waiting] = self.scan.reaches[point]
            meeting.slack[turn.waiting], turn.gaps[turn.waiting] = self.scan.slacks[point], 0
            turn.waiting += 1
            if turn.waiting < PANEL and i < last:
                continue
            if is_first:
                self.hold_back(&turn)
            else:
                self.scan.flush(&turn)


def probe(PairScan scan, guests, askers, tasks, int count):
    """Each task has a tile of the hosts, and the start and the end of its `askers`.

    `count` is the length of their lists if this is their first cell, and otherwise 0.
    """
    cdef Probing job = Probing()
    scan.guests, scan.first_guest = TileView(guests), scan.size
    np.asarray(scan.slacks)[scan.size:][:len(guests)] = guests.slacks
    job.scan, job.askers, job.tasks, job.count = scan, askers, tasks, count
    job.homes = np.repeat(guests.cells, np.diff(guests.starts))
    job.run(len(tasks), 1, scan.threads)
