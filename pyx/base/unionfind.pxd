# The one union-find. Threads may share it without locks.
#
# `parent[i]` starts as i. A root only ever comes to point at a lower index, so no cycle can form
# and each set's root is its lowest member, whatever the order of the joins.

from libc.stdint cimport int32_t

cdef extern from * nogil:
    """
    #define load_shared(place) __atomic_load_n(place, __ATOMIC_RELAXED)
    #define store_shared(place, value) __atomic_store_n(place, value, __ATOMIC_RELAXED)
    """
    int32_t load_shared(int32_t *place)
    void store_shared(int32_t *place, int32_t value)
    bint swap_if "__sync_bool_compare_and_swap"(int32_t *place, int32_t old, int32_t new)


cdef inline int32_t find(int32_t *parent, int32_t item) noexcept nogil:
    cdef int32_t above = load_shared(parent + item)
    cdef int32_t next_above = load_shared(parent + above)
    while above != next_above:
        store_shared(parent + item, next_above)
        item, above = above, next_above
        next_above = load_shared(parent + above)
    return above


cdef inline int32_t join(int32_t *parent, int32_t a, int32_t b) noexcept nogil:
    """Unite the sets of a and b, and return the root."""
    while True:
        a, b = find(parent, a), find(parent, b)
        if a == b or swap_if(parent + max(a, b), max(a, b), min(a, b)):
            return min(a, b)


cdef inline void flatten(int32_t *parent, Py_ssize_t count) noexcept nogil:
    """Point every item at its root, once no thread is joining."""
    cdef Py_ssize_t i
    for i in range(count):
        parent[i] = parent[parent[i]]
