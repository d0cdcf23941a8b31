"""Sets up the walks of search.pxd."""

import numpy as np


cdef class Search(Job):
    cdef int prepare(self, Tree tree, double limit) except -1:
        cdef Py_ssize_t header = sizeof(Walk) // 8 + 8
        cdef Walk *walk
        cdef int thread
        self.tree = tree
        self.walks = np.zeros((tree.threads, header + (LANES + 2) * tree.view.dims + 2 * LANES))
        for thread in range(tree.threads):
            walk = self.walk(thread)
            walk.routines, walk.packet.tree, walk.packet.limit = tree.routines, &tree.view, limit
            walk.packet.lanes = <double *>(<size_t>&self.walks[thread, header] & ~<size_t>63)
            walk.packet.row_lower = walk.packet.row_upper = walk.packet.lanes
            walk.packet.row_stride = LANES
            set_reach(walk, limit)
        return 0

    cdef Walk *walk(self, int thread) noexcept nogil:
        return <Walk *>&self.walks[thread, 0]
