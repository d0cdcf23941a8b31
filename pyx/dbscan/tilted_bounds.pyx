"""Tells that two flat surfaces are out of reach, where upright boxes cannot.

The boxes of a tilted surface are thick. Against another surface just over eps away, they would
leave more pairs to measure for each point the denser the surfaces are. So on demand a flat node
gets a slab: its range of heights along its own normal. Heights never exceed Euclidean distances.
"""

from libc.math cimport INFINITY, sqrt

from mpi_cluster.kernels.simd.routines cimport EUCLIDEAN, Node
from mpi_cluster.kernels.points.tree cimport Tree
from mpi_cluster.kernels.base.unionfind cimport swap_if

import numpy as np

cdef enum:
    MOST_DIMS = 8
    CHORDS = 2 * MOST_DIMS

cdef enum:
    UNKNOWN, USELESS, FLAT  # a node is USELESS, too, while another thread fits it

cdef double FLATNESS = 0.1  # the greatest thickness of a slab, in lengths of its node


cdef inline double offset(
    const TreeView *tree, const Node *leaf, int lane, Py_ssize_t axis, int32_t node
) noexcept nogil:
    """A coordinate of a leaf's point, from a node's lower corner."""
    cdef Py_ssize_t place = leaf.begin * tree.dims + axis * leaf.size + lane
    cdef double x = (<float *>tree.values)[place] if tree.single else (<double *>tree.values)[place]
    return x - tree.lower[axis * tree.stride + node]


cdef inline int32_t end_leaf(const TreeView *tree, int32_t node, bint last) noexcept nogil:
    while tree.nodes[node].children:
        node = tree.nodes[node].child + last * (tree.nodes[node].children - 1)
    return node


cdef double orthogonalise(double *vector, const double *basis, int count, int dims) noexcept nogil:
    """Makes it a unit vector square to the `count` of `basis`. Gives the length that it kept."""
    cdef int i, axis
    cdef double along, length = 0
    for i in range(count):
        along = 0
        for axis in range(dims):
            along += vector[axis] * basis[i * dims + axis]
        for axis in range(dims):
            vector[axis] -= along * basis[i * dims + axis]
    for axis in range(dims):
        length += vector[axis] * vector[axis]
    for axis in range(dims):
        vector[axis] /= sqrt(length)
    return sqrt(length)


cdef void find_heights(
    const TreeView *tree, int32_t of, int32_t node, const double *normal, double thickest,
    double *span,
) noexcept nogil:
    """The range of one node's points over another's corner. Stops once it is past `thickest`."""
    cdef int32_t leaf
    cdef int lane, axis
    cdef double height
    span[0], span[1] = INFINITY, -INFINITY
    for leaf in range(end_leaf(tree, of, False), end_leaf(tree, of, True) + 1):
        for lane in range(tree.nodes[leaf].size):
            height = 0
            for axis in range(tree.dims):
                height += normal[axis] * offset(tree, tree.nodes + leaf, lane, axis, node)
            span[0], span[1] = min(span[0], height), max(span[1], height)
        if span[1] - span[0] > thickest:
            return


cdef double length_of(const TreeView *tree, int32_t node) noexcept nogil:
    cdef Py_ssize_t axis
    cdef double length = 0
    for axis in range(tree.dims):
        length += tree.upper[axis * tree.stride + node] - tree.lower[axis * tree.stride + node]
    return length


cdef class TiltedBounds:
    def __init__(self, Tree tree, double limit):
        time = tree.view.window[0] + tree.view.window[1] + 2 * tree.view.grain
        self.tree, self.reach = &tree.view, sqrt(limit + time * time)
        usable = tree.view.norm == EUCLIDEAN and 3 <= tree.view.dims <= MOST_DIMS
        usable = usable and 1e-100 < self.reach < 1e100
        inner = tree.view.root + 1 - tree.view.leaves
        self.states = np.full(inner, UNKNOWN if usable else USELESS, np.int32)
        self.slabs = np.empty((inner * usable, 2 + tree.view.dims))

    cdef bint fit(self, int32_t node, double *slab, int32_t group) noexcept nogil:
        """The normal is the way to `group`, less its part along chords of the node."""
        cdef const TreeView *tree = self.tree
        cdef int32_t first = end_leaf(tree, node, False), last = end_leaf(tree, node, True)
        cdef double[MOST_DIMS * MOST_DIMS] basis
        cdef double length = length_of(tree, node)
        cdef int chord, axis, count = 0, dims = tree.dims
        cdef const Node *leaf
        cdef double *vector
        for chord in range(CHORDS + 1):
            leaf = tree.nodes + last - (last - first) * <Py_ssize_t>chord // CHORDS
            vector = basis + count * dims
            if count == dims - 1 or chord == CHORDS:
                leaf, vector = tree.nodes + end_leaf(tree, group, False), slab + 2
            for axis in range(dims):
                vector[axis] = offset(tree, leaf, 0, axis, node)
                vector[axis] -= offset(tree, tree.nodes + first, 0, axis, node)
            if vector == slab + 2:
                break
            count += orthogonalise(vector, basis, count, dims) > FLATNESS * length
        if not (1e-100 < orthogonalise(slab + 2, basis, count, dims) < 1e100 and length < 1e100):
            return False
        find_heights(tree, node, node, slab + 2, FLATNESS * length, slab)
        return slab[1] - slab[0] <= FLATNESS * length

    cdef bint part(self, int32_t group, int32_t node) noexcept nogil:
        """True only if no points of two inner nodes are in reach, periodic images aside."""
        cdef int32_t *state = &self.states[node - self.tree.leaves]
        cdef double[2] span
        cdef double gap
        if state[0] == USELESS:
            return False
        cdef double *slab = &self.slabs[node - self.tree.leaves, 0]
        if swap_if(state, UNKNOWN, USELESS) and self.fit(node, slab, group):
            swap_if(state, USELESS, FLAT)
        if not swap_if(state, FLAT, FLAT):  # as a barrier
            return False
        find_heights(self.tree, group, node, slab + 2, INFINITY, span)
        gap = max(span[0] - slab[1], slab[0] - span[1])
        return gap - self.reach > 1e-12 * (
            self.reach + length_of(self.tree, node) + length_of(self.tree, group)
        )
