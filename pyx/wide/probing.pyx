"""Has a sweep's guests meet only the tiles that they ask for.

A task is one tile and a run of its askers. The sweep screens them, and uses the pairs.
"""

from libc.stdint cimport int32_t, int64_t

from mpi_cluster.kernels.base.jobs cimport Job
from mpi_cluster.kernels.base.types cimport prefetch
from mpi_cluster.kernels.simd.panel_filter cimport PANEL, Meeting
from mpi_cluster.kernels.wide.gauge cimport TileView
from mpi_cluster.kernels.wide.sweep cimport NO_TAG, Sweep, Turn

import numpy as np

cdef enum:
    AHEAD = 4  # askers


cdef class Probing(Job):
    cdef Sweep sweep
    cdef const int32_t[::1] askers, homes
    cdef const int64_t[:, ::1] tasks

    cdef void work(self, Py_ssize_t task, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Turn turn
        cdef Py_ssize_t i, line, tile = self.tasks[task, 0], last = self.tasks[task, 2] - 1
        cdef Py_ssize_t width = self.sweep.shape.width
        cdef int32_t asker, point, home = -1, cell = self.sweep.hosts.cells[tile]
        turn.desk = self.sweep.desk(thread)
        cdef Meeting *meeting = &turn.desk.meeting
        self.sweep.begin(&turn, tile)
        for i in range(self.tasks[task, 1], last + 1):
            asker = self.askers[min(i + AHEAD, last)]
            for line in range(min(width // 16, 8)):
                prefetch(&self.sweep.guests.copies[asker, 16 * line])
            asker = self.askers[i]
            point = self.sweep.first_guest + asker
            if self.homes[asker] != home:
                home = self.homes[asker]
                self.sweep.filter.offset(
                    self.sweep.shape, &self.sweep.hosts.centres[home, 0],
                    &self.sweep.hosts.centres[cell, 0], turn.desk.shift,
                )
            turn.totals[turn.waiting] = self.sweep.filter.shifted(
                self.sweep.shape, &self.sweep.guests.copies[asker, 0], turn.desk.shift,
                meeting.rows + turn.waiting * width,
            )
            turn.points[turn.waiting], turn.tags[turn.waiting] = point, NO_TAG
            meeting.reach[turn.waiting] = self.sweep.reaches[point]
            meeting.slack[turn.waiting], turn.gaps[turn.waiting] = self.sweep.slacks[point], 0
            turn.waiting += 1
            if turn.waiting == PANEL or i == last:
                self.sweep.flush(&turn)


def probe(Sweep sweep, guests, askers, tasks):
    """Each task has a tile of the hosts, and the start and the end of its `askers`."""
    cdef Probing job = Probing()
    sweep.guests, sweep.first_guest = TileView(guests), sweep.size
    np.asarray(sweep.slacks)[sweep.size:][:len(guests)] = guests.slacks
    job.sweep, job.askers, job.tasks = sweep, askers, tasks
    job.homes = np.repeat(guests.cells, np.diff(guests.starts))
    job.run(len(tasks), 1, sweep.threads)
