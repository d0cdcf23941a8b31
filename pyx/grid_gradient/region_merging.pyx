"""Greedy merging of adjacent regions whose densities cannot be told apart.

A *border* joins two regions. It is in both regions' linked lists, by its ends 2b and 2b + 1, and in
a hash table by the pair. A tournament tree over the borders' costs gives the cheapest. Costs are
kept lazily: a merge re-costs only the borders that it moves, the winner is checked before it is
used, and all are re-costed when none is left. The region with fewer borders is the one absorbed,
so few borders ever move.
"""

cimport cython
from libc.math cimport log
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from mpi_cluster.kernels.base.jobs cimport Job
from mpi_cluster.kernels.base.unionfind cimport find

import numpy as np

cdef enum:
    NONE = -1
    OPEN_FACE = 10  # what a face adds to a border's length
    EDGE_FACE = 1

cdef uint64_t NEVER = <uint64_t>-1
cdef uint64_t SLACK = <uint64_t>1 << 52  # a winner stands if its cost rose by under about a tenth

cdef struct Region:
    double points, cells, fit
    int32_t head, degree

cdef struct Border:
    int32_t region[2]  # by end
    int32_t following[2]  # the next end in that region's list
    int32_t length  # 0 once it is gone
    int32_t next_in_bucket


cdef inline uint64_t pack(float cost, int32_t border) noexcept nogil:
    """An entry for the tournament. Positive floats are in the same order as their bits."""
    cdef uint32_t bits
    memcpy(&bits, &cost, 4)
    return <uint64_t>bits << 32 | border


cdef inline uint64_t key_of(int32_t a, int32_t b) noexcept nogil:
    return <uint64_t>min(a, b) << 32 | max(a, b)


cdef inline double log_likelihood(double points, double cells) noexcept nogil:
    """Of Poisson counts at their own mean density, but for terms that no merge changes."""
    return points * log(points / cells) if points else 0


@cython.final
cdef class Merger(Job):
    cdef double limit, ratio
    cdef Region[::1] regions
    cdef int32_t[::1] absorber  # by region
    cdef int32_t[:, ::1] room  # for a border at every face; most of it is never touched
    cdef Border *borders
    cdef int32_t count  # of borders
    cdef int32_t[::1] buckets
    cdef uint64_t[::1] best  # by node of the tournament; border b is node count + b

    cdef inline int32_t *slot(self, int32_t a, int32_t b) noexcept nogil:
        """The link in the hash table that holds the two regions' border, or else NONE."""
        cdef uint64_t key = key_of(a, b), mixed = (key ^ key >> 13) * 0xBF58476D1CE4E5B9ULL
        cdef int32_t *link = &self.buckets[(mixed >> 32) * self.buckets.shape[0] >> 32]
        cdef Border *border
        while link[0] != NONE:
            border = &self.borders[link[0]]
            if key_of(border.region[0], border.region[1]) == key:
                break
            link = &border.next_in_bucket
        return link

    cdef inline void attach(self, int32_t end, int32_t region) noexcept nogil:
        cdef Border *border = &self.borders[end >> 1]
        border.region[end & 1], border.following[end & 1] = region, self.regions[region].head
        border.next_in_bucket, self.regions[region].head = NONE, end
        self.regions[region].degree += 1

    cdef inline void add_face(self, int32_t a, int32_t b, int32_t length) noexcept nogil:
        cdef int32_t *slot = self.slot(a, b)
        if slot[0] == NONE:
            slot[0], self.count = self.count, self.count + 1
            self.attach(2 * slot[0], a)
            self.attach(2 * slot[0] + 1, b)
            self.borders[slot[0]].length = 0
        self.borders[slot[0]].length += length

    cdef uint64_t entry(self, int32_t border) noexcept nogil:
        if self.borders[border].length == 0:
            return NEVER
        cdef const Region *a = &self.regions[self.borders[border].region[0]]
        cdef const Region *b = &self.regions[self.borders[border].region[1]]
        cdef double joint = log_likelihood(a.points + b.points, a.cells + b.cells)
        cdef double deviance = max(2 * (a.fit + b.fit - joint), 0)
        cdef double one = a.points * b.cells, other = b.points * a.cells
        if deviance < self.limit or max(one, other) < self.ratio * min(one, other):
            return pack((deviance + 2) / self.borders[border].length, border)
        return NEVER

    cdef void enter(self, int32_t border, uint64_t entry) noexcept nogil:
        cdef uint64_t *best = &self.best[0]
        cdef Py_ssize_t node = self.count + border
        while node and best[node] != entry:
            best[node] = entry
            entry, node = min(entry, best[node ^ 1]), node >> 1

    cdef void enter_all(self) noexcept nogil:
        cdef int32_t i
        for i in range(self.count):
            self.best[self.count + i] = self.entry(i)
        for i in range(self.count - 1, 0, -1):
            self.best[i] = min(self.best[2 * i], self.best[2 * i + 1])

    cdef void merge(self, int32_t between) noexcept nogil:
        cdef int32_t kept = self.borders[between].region[0], gone = self.borders[between].region[1]
        cdef int32_t end, following
        if self.regions[kept].degree < self.regions[gone].degree:
            kept, gone = gone, kept
        cdef Region *both = &self.regions[kept]
        self.absorber[gone] = kept
        both.points += self.regions[gone].points
        both.cells += self.regions[gone].cells
        both.fit = log_likelihood(both.points, both.cells)
        following = self.regions[gone].head
        while following != NONE:
            end, following = following, self.borders[following >> 1].following[following & 1]
            if self.borders[end >> 1].length:
                self.move(end, kept)

    cdef inline void move(self, int32_t end, int32_t kept) noexcept nogil:
        """Give an end to `kept`. Its border goes if it then leads nowhere, or has a twin."""
        cdef Border *border = &self.borders[end >> 1]
        cdef int32_t beyond = border.region[1 - (end & 1)]
        self.slot(border.region[0], border.region[1])[0] = border.next_in_bucket
        cdef int32_t *twin = self.slot(kept, beyond)
        if twin[0] == NONE and beyond != kept:
            twin[0] = end >> 1
            self.attach(end, kept)
        else:
            if twin[0] != NONE:
                self.borders[twin[0]].length += border.length
            border.length = 0
            self.regions[beyond].degree -= 1
            self.enter(end >> 1, NEVER)
        if twin[0] != NONE:
            self.enter(twin[0], self.entry(twin[0]))

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef int32_t border
        cdef uint64_t entry, turn = 0
        self.enter_all()
        while self.best[1] != NEVER and (turn % 4096 or not self.should_stop(thread)):
            border, turn = <int32_t>self.best[1], turn + 1
            entry = self.entry(border)
            if entry > self.best[1] + SLACK:
                self.enter(border, entry)
            else:
                self.merge(border)
            if self.best[1] == NEVER:
                self.enter_all()

    cdef add_faces(self, image, edges):
        cdef const int32_t[::1] region = image.reshape(-1)
        cdef const uint8_t[::1] edge = edges.reshape(-1).view(np.uint8)
        cdef Py_ssize_t i, block, side, stride = image.size
        cdef int32_t length
        self.room = np.empty((image.size * image.ndim, sizeof(Border) // 4), np.int32)
        self.borders = <Border *>&self.room[0, 0]
        self.buckets = np.full(2 * image.ndim * len(self.regions), NONE, np.int32)
        for side in image.shape:
            stride //= side
            for block in range(region.shape[0] // (side * stride)):
                for i in range(block * side * stride, (block * side + side - 1) * stride):
                    if region[i] != region[i + stride]:
                        length = EDGE_FACE if edge[i] | edge[i + stride] else OPEN_FACE
                        self.add_face(region[i], region[i + stride], length)


def merge_regions(image, const double[::1] points, cells, edges, double limit, double ratio):
    """For each region of an image, the region that it ends up in.

    Two may merge while the deviance between their densities is under `limit`, or their ratio is
    under `ratio`. The pair with the least deviance for its border's length goes first; faces
    beside `edges` add little length.
    """
    cdef Merger job = Merger()
    cdef const double[::1] area = cells.astype(float)
    cdef Py_ssize_t i
    absorber = np.arange(len(points), dtype=np.int32)
    job.limit, job.ratio, job.absorber = limit, ratio, absorber
    job.regions = np.empty(len(points), "f8,f8,f8,i4,i4")
    for i in range(points.shape[0]):
        job.regions[i] = Region(points[i], area[i], log_likelihood(points[i], area[i]), NONE, 0)
    job.add_faces(image, edges)
    if job.count:
        job.best = np.zeros(2 * job.count, np.uint64)
        job.run(1, 1, 1)
    for i in range(points.shape[0]):
        job.absorber[i] = find(&job.absorber[0], i)
    return absorber
