"""Turns the linked union-find into components, and then into labels, in place.

Once component c has been counted, its cores hold the code -2 - c, which no parent can be.
"""

from libc.stdint cimport INT32_MAX, int32_t

from mpi_cluster.kernels.jobs cimport Job, fetch_add
from mpi_cluster.kernels.tree cimport Tree
from mpi_cluster.kernels.types cimport NOT_CORE
from mpi_cluster.kernels.unionfind cimport load_shared, store_shared, swap_if

import numpy as np

cdef enum Task:
    NAME_ROOTS, NAME_CORES, PAINT


cdef class Components(Job):
    """The connected components of the cores, numbered in no particular order."""
    cdef readonly object first_rows  # of each component's cores
    cdef Tree tree
    cdef object codes
    cdef int32_t[::1] parent, firsts
    cdef const int32_t[::1] numbers
    cdef Py_ssize_t count
    cdef Task task

    def __init__(self, Tree tree, parents):
        """Takes over what `link` returned."""
        self.tree, self.codes, self.parent = tree, parents, parents
        self.sweep(NAME_ROOTS)
        self.firsts = self.first_rows = np.full(self.count, INT32_MAX, np.int32)
        self.sweep(NAME_CORES)

    def at(self, positions):
        """The component at each position, or -1 where there is no core."""
        return -2 - self.codes[positions]

    def paint(self, numbers):
        """Each position's number, from one per component; -1 where there is no core. Call last."""
        self.numbers = np.concatenate([np.array([-1], np.int32), numbers])
        self.sweep(PAINT)
        return self.codes

    cdef sweep(self, Task task):
        self.task = task
        self.run(self.parent.shape[0], 1 << 14, self.tree.threads)

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef int32_t *parent = &self.parent[0]
        cdef const int32_t *numbers
        cdef Py_ssize_t i
        if self.task == NAME_ROOTS:
            self.name_roots(parent, start, stop)
        elif self.task == NAME_CORES:
            self.name_cores(parent, start, stop)
        else:
            numbers = &self.numbers[0]
            for i in range(start, stop):
                parent[i] = numbers[-1 - parent[i]]

    cdef void name_roots(self, int32_t *parent, int32_t start, int32_t stop) noexcept nogil:
        cdef int32_t i, name, roots = 0
        for i in range(start, stop):
            roots += parent[i] == i
        name, i = fetch_add(&self.count, roots), start
        while roots:
            if parent[i] == i:
                parent[i], name, roots = -2 - name, name + 1, roots - 1
            i += 1

    cdef void name_cores(self, int32_t *parent, int32_t start, int32_t stop) noexcept nogil:
        cdef const int32_t *row_at = self.tree.row_at
        cdef int32_t i, code, first
        cdef int32_t *place
        for i in range(start, stop):
            code = parent[i]
            if code == NOT_CORE:
                continue
            while code >= 0:
                code = load_shared(parent + code)
            store_shared(parent + i, code)
            place = &self.firsts[-2 - code]
            first = load_shared(place)
            while row_at[i] < first and not swap_if(place, first, row_at[i]):
                first = load_shared(place)
