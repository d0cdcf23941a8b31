"""Passes over exactly the pairs that are within one reduced distance."""

from mpi_cluster.kernels.simd.panel_filter cimport PANEL, Meeting
from mpi_cluster.kernels.simd.routines cimport pop_bit
from mpi_cluster.kernels.wide.pair_scan cimport Turn

import numpy as np

cdef extern from * nogil:
    int64_t add_shared "__sync_fetch_and_add"(int64_t *, int64_t)


cdef class Within(PairScan):
    def __init__(self, space32, hosts, room, threads, double limit):
        super().__init__(space32, hosts, room, threads)
        self.limit = limit
        self.reach[:] = space32.reach(np.float64(limit))

    def replay(self, const int32_t[:, ::1] kept):
        """Take `Pairs` that an earlier pass kept."""
        cdef const Pairs *pairs
        cdef Py_ssize_t count, most, done = 0
        with nogil:
            while done < kept.shape[0]:
                pairs, count, most = <const Pairs *>&kept[done, 0], 1, kept.shape[0] - done
                while count < min(most, PANEL) and pairs[count].first == pairs.first:
                    count += 1
                self.take(pairs, count)
                done += count

    cdef void take(self, const Pairs *pairs, int count) noexcept nogil:
        """From 1 to PANEL of them, with the same `first`."""

    cdef void consume(self, Turn *turn, int32_t first, uint32_t rows) noexcept nogil:
        cdef Meeting *meeting = &turn.desk.meeting
        cdef Pairs[PANEL] pairs
        cdef uint32_t hosts, doubtful
        cdef int row, lane, count = 0
        while rows:
            row = pop_bit(&rows)
            hosts, doubtful = meeting.possible[row], meeting.possible[row] & ~meeting.sure[row]
            while doubtful:
                lane = pop_bit(&doubtful)
                if self.exact(turn.points[row], first + lane, turn.desk) > self.limit:
                    hosts ^= 1u << lane
            pairs[count] = Pairs(turn.points[row], first, hosts)
            count += hosts != 0
        if count:
            self.take(pairs, count)


cdef class Count(Within):
    """Adds each point's weight, from 0 to 2^57, to its neighbours' sums, until they have enough."""

    def __init__(self, space32, hosts, room, threads, limit, int64_t enough):
        super().__init__(space32, hosts, room, threads, limit)
        self.weight_of = self.weights = np.zeros(len(self.reach), np.int64)
        self.sum_of = self.sums = np.zeros(len(self.reach), np.int64)
        self.enough = enough

    cdef void add(self, int32_t point, int64_t weight) noexcept nogil:
        cdef int64_t lacking = self.enough - self.sum_of[point]
        if weight and lacking > 0:
            add_shared(&self.sum_of[point], min(weight, lacking))

    cdef void take(self, const Pairs *pairs, int count) noexcept nogil:
        cdef const int64_t *weights = &self.weight_of[pairs.first]
        cdef int64_t[PANEL] returned
        cdef int64_t own, total, together = 0, common = 0  # of the hosts; of those who meet all
        cdef uint32_t hosts, every = 0, lacking = 0
        cdef int i, lane
        for i in range(count):
            every |= pairs[i].hosts
        hosts = every
        while hosts:
            lane = pop_bit(&hosts)
            returned[lane], together = 0, together + weights[lane]
            lacking |= <uint32_t>(self.sum_of[pairs.first + lane] < self.enough) << lane
        for i in range(count):
            hosts, own, total = pairs[i].hosts & lacking, self.weight_of[pairs[i].point], 0
            if pairs[i].hosts == every:
                common += own
                self.add(pairs[i].point, together)
                continue
            while hosts:
                returned[pop_bit(&hosts)] += own
            hosts = pairs[i].hosts if self.sum_of[pairs[i].point] < self.enough else 0
            while hosts:
                total += weights[pop_bit(&hosts)]
            self.add(pairs[i].point, total)
        while lacking:
            lane = pop_bit(&lacking)
            self.add(pairs.first + lane, returned[lane] + common)
