"""Turns the linked union-find into components, and then into labels, in place.

Once component c has been counted, its cores hold the code -2 - c, which no parent can be. A
thread writes only its own range, and replaces a parent by the code that it leads to, so another
thread that follows either one ends at the same code.
"""

from libc.stdint cimport INT32_MAX, int32_t

from mpi_cluster.kernels.base.jobs cimport Job, fetch_add
from mpi_cluster.kernels.points.tree cimport Tree
from mpi_cluster.kernels.base.types cimport NOT_CORE
from mpi_cluster.kernels.base.unionfind cimport load_shared, store_shared, swap_if

import numpy as np

from mpi_cluster.kernels.base.labels import look_up

cdef enum Task:
    NAME_ROOTS, NAME_CORES


cdef class Components(Job):
    """The connected components of the cores, numbered in no particular order."""
    cdef readonly object first_rows  # of each component's cores
    cdef Tree tree
    cdef object codes
    cdef int32_t[::1] parent, firsts
    cdef Py_ssize_t count
    cdef Task task

    def __init__(self, Tree tree, parents):
        """Takes over what `link` returned."""
        self.tree, self.codes, self.parent = tree, parents, parents
        self.run_task(NAME_ROOTS)
        self.firsts = self.first_rows = np.full(self.count, INT32_MAX, np.int32)
        self.run_task(NAME_CORES)

    def at(self, positions):
        """The component at each position, or -1 where there is no core."""
        return -2 - self.codes[positions]

    def paint(self, numbers):
        """Each position's number, from one per component; -1 where there is no core. Call last."""
        table = np.concatenate([numbers[::-1], [-1]], dtype=np.int32)
        return look_up(self.codes, table, -len(table), self.tree.threads, self.codes)

    cdef run_task(self, Task task):
        self.task = task
        self.run(self.parent.shape[0], 1 << 14, self.tree.threads)

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef int32_t *parent = &self.parent[0]
        if self.task == NAME_ROOTS:
            self.name_roots(parent, start, stop)
        else:
            self.name_cores(parent, start, stop)

    cdef void name_roots(self, int32_t *parent, int32_t start, int32_t stop) noexcept nogil:
        cdef int32_t i, name, roots = 0
        for i in range(start, stop):
            roots += parent[i] == i
        name, i = fetch_add(&self.count, roots), start
        while roots:
            if parent[i] == i:
                parent[i], name, roots = -2 - name, name + 1, roots - 1
            i += 1

    cdef inline void lower_first(self, int32_t code, int32_t row) noexcept nogil:
        cdef int32_t *place = &self.firsts[-2 - code]
        cdef int32_t first = load_shared(place)
        while row < first and not swap_if(place, first, row):
            first = load_shared(place)

    cdef void name_cores(self, int32_t *parent, int32_t start, int32_t stop) noexcept nogil:
        """Cores come in runs with one parent, which is followed up once for each run."""
        cdef const int32_t *row_at = self.tree.row_at
        cdef int32_t i, above, other, last = NOT_CORE, code = NOT_CORE, row = INT32_MAX
        for i in range(start, stop):
            above = parent[i]
            other = -<int32_t>(above == NOT_CORE)  # all ones, to spare a branch
            if (above != last) & (above != NOT_CORE):
                if code != NOT_CORE:
                    self.lower_first(code, row)
                last, code, row = above, above, INT32_MAX
                while code >= 0:
                    code = load_shared(parent + code)
            store_shared(parent + i, code | other)
            row = min(row, row_at[i] | (other & INT32_MAX))
        if code != NOT_CORE:
            self.lower_first(code, row)
