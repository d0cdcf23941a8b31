"""Each point's few nearest others, exactly. Points are numbered as in pair_scan.pyx.

A point keeps a heap with the farthest on top. A pair enters with an upper bound from its float32
distance, and is measured exactly only if that cannot tell which entry must leave, or if it is still
there when the meeting ends. A heap is written under its point's lock.

For a spanning tree, a pair's distance is raised to both points' *floors*, points of one label are
no pair, and a point looks only a little beyond the lightest pair that its label has found.
"""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint32_t
from libc.string cimport memcpy

from mpi_cluster.kernels.base.types cimport prefetch
from mpi_cluster.kernels.base.unionfind cimport swap_if
from mpi_cluster.kernels.simd.panel_filter cimport Meeting
from mpi_cluster.kernels.simd.routines cimport EUCLIDEAN, pop_bit
from mpi_cluster.kernels.wide.bounds cimport TINY, at_least, at_most, distance_of
from mpi_cluster.kernels.wide.float32_space cimport NO_REACH, Desk
from mpi_cluster.kernels.wide.pair_scan cimport NO_TAG, PairScan, Turn

import numpy as np

cdef enum:
    AHEAD = 12  # entries

cdef struct Entry:
    double reduced
    int64_t name  # if negative, `reduced` is only a bound, and this is ~ the other point

cdef union Bits:  # floats that are not negative have the order of their bits
    float value
    int32_t bits

ENTRY = np.dtype([("reduced", "f8"), ("name", "i8")])
UNNAMED = 2 ** 63 - 1  # the name in an empty entry
# What a point finds beyond its label's lightest pair spares it a search in the next rounds.
cdef float BEYOND = 1.03


cdef inline bint before(Entry a, Entry b) noexcept nogil:
    return (a.reduced < b.reduced) | ((a.reduced == b.reduced) & (a.name < b.name))


cdef inline void replace_top(Entry *heap, Py_ssize_t size, Entry entry) noexcept nogil:
    cdef Py_ssize_t place = 0, child = 1
    while child < size:
        if child + 1 < size:
            child += before(heap[child], heap[child + 1])
        if not before(entry, heap[child]):
            break
        heap[place] = heap[child]
        place, child = child, 2 * child + 1
    heap[place] = entry


@cython.final
cdef class Nearest(PairScan):
    cdef readonly object names, lists
    cdef readonly list columns  # by point: what guests bring when they are others' hosts
    cdef int64_t[::1] name_of
    cdef Entry[:, ::1] heaps
    cdef int32_t[::1] locks
    cdef Py_ssize_t first_heap
    cdef readonly bint mutual
    cdef bint ties, finishing, order_only, spanning
    cdef double unit
    cdef const double[::1] floors
    cdef const int32_t[::1] labels
    cdef float[::1] caps  # by label

    def __init__(self, space32, hosts, room, threads, Py_ssize_t count, bint mutual, bint ties):
        """Lists of `count` for the guests, and if `mutual` for the hosts before them.

        With `ties`, equals are chosen by their names. The caller fills the lists with descending
        entries, and sets the reach of the first.
        """
        super().__init__(space32, hosts, room, threads)
        self.mutual, self.ties, self.unit = mutual, ties, 1 / space32.scale
        self.needs_sums, self.first_heap = True, 0 if mutual else self.size
        self.name_of = self.names = np.zeros(len(self.reach), np.int64)
        self.columns = [self.names]
        self.heaps = self.lists = np.empty((self.size + room - self.first_heap, count), ENTRY)
        self.locks = np.zeros(len(self.lists), np.int32)

    def span(self, floors, labels, lightest):
        """Each label has a pair as light as `lightest`. Gives their reaches, which it lowers."""
        self.columns += [np.resize(column, len(self.names)) for column in (floors, labels)]
        self.floors, self.labels = self.columns[1:]
        self.spanning = True
        with np.errstate(over="ignore"):
            self.caps = caps = self.space32.reach(lightest) * np.float32(BEYOND) + np.float32(TINY)
        return caps

    def proven_by(self, caps):
        """The reduced distances up to which labels with these reaches have missed no pair."""
        with np.errstate(over="ignore"):
            distances = caps.astype(np.float64) * self.unit * (1 - self.shape.rounding)
            return distances * distances if self.shape.norm == EUCLIDEAN else distances

    def meet(self, guests=None, parities=None):
        """It leaves the lists exact, and descending."""
        super().meet(guests, parities)
        self.finish()

    def finish(self, bint order_only=False):
        """With `order_only`, the names are right, but a distance may be a little too long."""
        self.finishing, self.order_only = True, order_only
        last = self.first_guest + len(self.guests.rows)
        self.run(last - self.first_heap, 256, self.threads)
        self.finishing = False
        return self.lists

    def merge(self, Entry[:, ::1] lists, const int32_t[::1] rows, const Entry[:, ::1] found):
        """Into some rows of descending lists, put the entries of others that come before theirs."""
        cdef Py_ssize_t i, j, size = lists.shape[1]
        cdef Entry *heap
        for i in range(rows.shape[0]):
            heap = &lists[rows[i], 0]
            if not before(heap[size - 1], found[i, 0]):
                memcpy(heap, &found[i, 0], size * sizeof(Entry))
            elif before(found[i, size - 1], heap[0]):
                for j in range(size):
                    if before(found[i, j], heap[0]):
                        replace_top(heap, size, found[i, j])
                self.put_in_order(heap, size)

    def take(self, const int64_t[::1] guests, const Entry[:, ::1] found):
        """Before `finish`, offer some guests the exact lists that other hosts gave them."""
        cdef Py_ssize_t i, j
        for i in range(guests.shape[0]):
            for j in range(found.shape[1] - 1, -1, -1):
                if found[i, j].name == INT64_MAX:
                    break
                self.insert(self.first_guest + guests[i], found[i, j], self.desk(0))

    def add(self, Entry[:, ::1] lists, const int64_t[::1] ids, int64_t first, const Entry[::1] new):
        """Put each entry into the descending list `ids - first`, if that is here and lacks it."""
        cdef Py_ssize_t i, j, row, size = lists.shape[1]
        cdef Entry *entries
        cdef bint known
        for i in range(ids.shape[0]):
            row = ids[min(i + AHEAD, ids.shape[0] - 1)] - first
            for j in range((size + 3) // 4 if 0 <= row < lists.shape[0] else 0):
                prefetch(&lists[row, 4 * j])
            if not 0 <= ids[i] - first < lists.shape[0]:
                continue
            entries, known = &lists[ids[i] - first, 0], False
            for j in range(size):
                known |= entries[j].name == new[i].name
            if before(new[i], entries[0]) & (not known):
                entries[0] = new[i]
                self.put_in_order(entries, size)

    cdef void put_in_order(self, Entry *entries, Py_ssize_t size) noexcept nogil:
        """Descending, by Shell's method: they are mostly in order already."""
        cdef Py_ssize_t i, j, step = size
        cdef Entry entry
        while step > 1:
            step = step // 3 + 1 if step > 16 else 1
            for i in range(step, size):
                entry, j = entries[i], i
                while j >= step and before(entries[j - step], entry):
                    entries[j], j = entries[j - step], j - step
                entries[j] = entry

    cdef inline double reduced_of(self, float distance) noexcept nogil:
        cdef double unscaled = max(distance, 0) * self.unit
        return unscaled * unscaled if self.shape.norm == EUCLIDEAN else unscaled

    cdef inline float reach_of(self, double reduced) noexcept nogil:
        return (sqrt(reduced) if self.shape.norm == EUCLIDEAN else reduced) * self.shape.scale

    cdef inline double floor_of(self, int32_t point) noexcept nogil:
        return self.floors[point] if self.spanning else 0

    cdef int32_t tag_of(self, int32_t point) noexcept nogil:
        if not self.spanning:
            return NO_TAG
        cdef int32_t label = self.labels[point]
        if self.caps[label] < self.reaches[point]:
            self.reaches[point] = self.caps[label]
        return label

    cdef inline Entry measured(self, int32_t point, int32_t other, Desk *desk) noexcept nogil:
        return self.entry_for(point, other, self.exact(point, other, desk))

    cdef inline Entry entry_for(self, int32_t point, int32_t other, double reduced) noexcept nogil:
        cdef double floor = max(self.floor_of(point), self.floor_of(other))
        return Entry(max(reduced, floor) + 0.0, self.name_of[other])

    cdef inline double least_under(self, int32_t point, Entry bound) noexcept nogil:
        cdef float slack = self.slacks[point] + self.slacks[~bound.name]
        cdef float distance = at_least(self.shape, self.reach_of(bound.reduced), slack)
        return self.reduced_of(at_least(self.shape, distance, slack))

    cdef void insert(self, int32_t point, Entry entry, Desk *desk) noexcept nogil:
        cdef Entry *heap = &self.heaps[point - self.first_heap, 0]
        cdef Entry top
        while True:
            if before(entry, heap[0]):
                top = heap[0]
                replace_top(heap, self.heaps.shape[1], entry)
                entry = top
            if entry.name >= 0 or self.least_under(point, entry) > heap.reduced:
                break
            entry = self.measured(point, ~entry.name, desk)
        if heap.reduced <= self.floor_of(point) and not self.ties:
            self.reaches[point] = NO_REACH
        else:
            self.reaches[point] = min(self.reaches[point], self.reach_of(heap.reduced))

    cdef void lower_cap(self, int32_t point, double reduced) noexcept nogil:
        cdef float *cap = &self.caps[self.labels[point]]
        cdef Bits old, new
        new.value, old.value = BEYOND * self.reach_of(reduced) + TINY, cap[0]
        while new.bits < old.bits and not swap_if(<int32_t *>cap, old.bits, new.bits):
            old.value = cap[0]

    cdef void offer(
        self, int32_t point, int32_t other, float least, float most, Desk *desk
    ) noexcept nogil:
        cdef int32_t *lock = &self.locks[point - self.first_heap]
        cdef const Entry *top = &self.heaps[point - self.first_heap, 0]
        cdef double floor = max(self.floor_of(point), self.floor_of(other))
        cdef Entry best = Entry(max(self.reduced_of(least), floor), self.name_of[other])
        cdef Entry entry = Entry(self.reduced_of(most), ~other)
        if best.reduced > top.reduced:
            return
        while not swap_if(lock, 0, 1):
            pass
        if before(best, top[0]) if self.ties else best.reduced < top.reduced:
            if entry.reduced <= floor:
                entry = best
            elif most == INFINITY:
                entry = self.measured(point, other, desk)
            self.insert(point, entry, desk)
            if self.spanning:
                self.lower_cap(point, entry.reduced)
        swap_if(lock, 1, 0)

    cdef void consume(self, Turn *turn, int32_t first, uint32_t rows) noexcept nogil:
        cdef Meeting *meeting = &turn.desk.meeting
        cdef uint32_t lanes
        cdef int32_t row, point, host
        cdef float distance, slack, least, most
        while rows:
            row = pop_bit(&rows)
            point, lanes = turn.points[row], meeting.possible[row]
            while lanes:
                host = first + pop_bit(&lanes)
                if self.spanning and self.tag_of(host) == turn.tags[row]:
                    continue
                distance = distance_of(self.shape, meeting.sums[row][host - first])
                slack = meeting.slack[row] + self.slacks[host]
                least = max(at_least(self.shape, distance, slack), 0)
                most = at_most(self.shape, distance, slack)
                if least <= self.reaches[point]:
                    self.offer(point, host, least, most, turn.desk)
                if least <= self.reaches[host]:
                    self.offer(host, point, least, most, turn.desk)

    cdef void read(self, int32_t point, double *values) noexcept nogil:
        if point < self.size:
            self.filter.read(self.shape, &self.hosts.source, self.hosts.rows[point], values)
        else:
            point -= self.first_guest
            self.filter.read(self.shape, &self.guests.source, self.guests.rows[point], values)

    cdef void measure_list(self, int32_t point, Entry *entries, Desk *desk) noexcept nogil:
        cdef Py_ssize_t i
        cdef int32_t other
        cdef bint known = False
        for i in range(self.heaps.shape[1]):
            if entries[i].name >= 0:
                continue
            if not known:
                self.read(point, desk.point)
            other, known = ~entries[i].name, True
            self.read(other, desk.other)
            entries[i] = self.entry_for(
                point, other, self.filter.exact(self.shape, desk.point, desk.other)
            )

    cdef void settle_order(self, int32_t point, Entry *entries, Desk *desk) noexcept nogil:
        """Measure only the entries whose places their bounds leave in doubt."""
        cdef Py_ssize_t i, size = self.heaps.shape[1]
        cdef double least, lowest = INFINITY  # that any entry before may be
        self.put_in_order(entries, size)
        for i in range(size):
            least = entries[i].reduced
            if entries[i].name < 0:
                least = self.least_under(point, entries[i])
                if entries[i].reduced >= lowest or i + 1 < size and least <= entries[i + 1].reduced:
                    entries[i] = self.measured(point, ~entries[i].name, desk)
                else:
                    entries[i].name = self.name_of[~entries[i].name]
            lowest = min(lowest, least)

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t row
        if not self.finishing:
            PairScan.work(self, start, stop, thread)
            return
        for row in range(start, stop):
            if self.order_only:
                self.settle_order(self.first_heap + row, &self.heaps[row, 0], self.desk(thread))
            else:
                self.measure_list(self.first_heap + row, &self.heaps[row, 0], self.desk(thread))
            self.put_in_order(&self.heaps[row, 0], self.heaps.shape[1])
