"""DBSCAN's passes for many columns. Points are numbered as in wide/pair_scan.pyx.

The count already joins the points that it knows to be core, and keeps all other pairs. Each of
those adds to a sum that is still short, so their number is bounded by min_samples, whatever eps.
"""

from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from mpi_cluster.kernels.base.jobs cimport fetch_add
from mpi_cluster.kernels.base.unionfind cimport find, join
from mpi_cluster.kernels.simd.panel_filter cimport PANEL
from mpi_cluster.kernels.simd.routines cimport pop_bit
from mpi_cluster.kernels.wide.pair_scan cimport NO_TAG
from mpi_cluster.kernels.wide.within cimport Count, Pairs, Within

import numpy as np

cdef extern from * nogil:
    bint swap_label "__sync_bool_compare_and_swap"(uint64_t *place, uint64_t old, uint64_t new)


cdef class Link(Count):
    """Joins neighbours whose sums are enough."""
    cdef public bint counting
    cdef public int32_t stand_in  # a core of that component, or -1
    cdef readonly object parents
    cdef int32_t[::1] parent
    cdef int32_t[:, ::1] kept
    cdef readonly Py_ssize_t wanted_room  # for `Pairs`; over that of `kept` if some were lost

    def __init__(self, space32, hosts, room, threads, limit, enough, kept):
        """`kept` is room for `Pairs`, as rows of int32."""
        super().__init__(space32, hosts, room, threads, limit, enough)
        self.parent = self.parents = np.arange(len(self.reach), dtype=np.int32)
        self.counting, self.stand_in, self.kept = True, -1, kept

    def roots(self, points):
        cdef const int32_t[::1] items = points.astype(np.int32)
        cdef int32_t[::1] found = np.empty(items.shape[0], np.int32)
        cdef Py_ssize_t i
        for i in range(items.shape[0]):
            found[i] = find(&self.parent[0], items[i])
        return np.asarray(found)

    cdef inline int32_t component_of(self, int32_t point) noexcept nogil:
        return find(&self.parent[0], point) if self.sum_of[point] >= self.enough else NO_TAG

    cdef int32_t tag_of(self, int32_t point) noexcept nogil:
        """After the count, only cores matter. The others pass for members of a large component."""
        cdef bint idle = self.stand_in >= 0 and self.sum_of[point] < self.enough
        return self.component_of(self.stand_in if idle else point)

    cdef void take(self, const Pairs *pairs, int count) noexcept nogil:
        cdef Pairs[PANEL] left
        cdef uint32_t hosts = 0, cores = 0, fellows = 0  # the cores of one component
        cdef int32_t tag, first_tag = NO_TAG
        cdef int i, lane, leaving = 0
        cdef Py_ssize_t place
        if self.counting:
            Count.take(self, pairs, count)
        for i in range(count):
            hosts |= pairs[i].hosts
        while hosts:
            lane = pop_bit(&hosts)
            tag = self.component_of(pairs.first + lane)
            first_tag = tag if first_tag == NO_TAG else first_tag
            cores |= <uint32_t>(tag != NO_TAG) << lane
            fellows |= <uint32_t>(tag == first_tag) << lane & cores
        for i in range(count):
            hosts = pairs[i].hosts & cores if self.sum_of[pairs[i].point] >= self.enough else 0
            left[leaving] = Pairs(pairs[i].point, pairs.first, pairs[i].hosts & ~hosts)
            leaving += hosts != pairs[i].hosts
            if hosts & fellows:
                join(&self.parent[0], pairs[i].point, first_tag)
                fellows, hosts = fellows | hosts, hosts & ~fellows
            while hosts:
                join(&self.parent[0], pairs[i].point, pairs.first + pop_bit(&hosts))
        if leaving and self.counting and self.wanted_room <= self.kept.shape[0]:
            place = fetch_add(&self.wanted_room, leaving)
            if place + leaving <= self.kept.shape[0]:
                memcpy(&self.kept[place, 0], left, leaving * sizeof(Pairs))


cdef class Attach(Within):
    """Lowers the label of each point that is not core to those of the cores in its reach."""
    cdef readonly object core, labels
    cdef uint8_t[::1] is_core
    cdef uint64_t[::1] label_of  # unsigned, which puts -1, for none, above every label

    def __init__(self, space32, hosts, room, threads, limit):
        super().__init__(space32, hosts, room, threads, limit)
        self.core, self.labels = np.zeros(len(self.reach), np.bool_), np.full(len(self.reach), -1)
        self.is_core, self.label_of = self.core.view(np.uint8), self.labels.view(np.uint64)

    cdef int32_t tag_of(self, int32_t point) noexcept nogil:
        return self.is_core[point]

    cdef inline void lower(self, int32_t point, uint64_t label) noexcept nogil:
        cdef uint64_t old = self.label_of[point]
        while label < old and not swap_label(&self.label_of[point], old, label):
            old = self.label_of[point]

    cdef void take(self, const Pairs *pairs, int count) noexcept nogil:
        cdef uint32_t hosts
        cdef int32_t i, point, host
        for i in range(count):
            point, hosts = pairs[i].point, pairs[i].hosts
            while hosts:
                host = pairs.first + pop_bit(&hosts)
                if self.is_core[host] > self.is_core[point]:
                    self.lower(point, self.label_of[host])
                elif self.is_core[host] < self.is_core[point]:
                    self.lower(host, self.label_of[point])
