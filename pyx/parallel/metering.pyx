"""Counts the bytes in arrays, for simulated ranks on one thread. tracemalloc is far slower."""

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int64_t
from libc.stdlib cimport calloc, free, realloc

from mpi_cluster.kernels.parallel.allocator cimport SET_HANDLER, Handler, SetHandler, numpy_entry

cdef enum:
    HEADER = 2  # words before an array: its size, and one that keeps malloc's alignment

cdef int64_t held = 0, peak = 0
cdef Handler handler
handler.version = 1
handler.allocate, handler.allocate_zeros = allocate, allocate_zeros
handler.reallocate, handler.release = reallocate, release


def count_arrays():
    """Count those of the calling context from now on."""
    (<SetHandler>numpy_entry(SET_HANDLER))(PyCapsule_New(&handler, "mem_handler", NULL))


def held_and_peak():
    """The bytes now, and the most since the last call."""
    global peak
    most, peak = peak, held
    return held, most


cdef void *counted(int64_t *block, int64_t before, int64_t size) noexcept:
    global held, peak
    if block == NULL:
        return NULL
    block[0], held = size, held + size - before
    peak = max(peak, held)
    return block + HEADER


cdef void *allocate(void *context, size_t size) noexcept:
    return reallocate(context, NULL, size)


cdef void *allocate_zeros(void *_context, size_t count, size_t size) noexcept:
    return counted(<int64_t *>calloc(count * size + 8 * HEADER, 1), 0, count * size)


cdef void *reallocate(void *_context, void *old, size_t size) noexcept:
    cdef int64_t *block = <int64_t *>old - HEADER if old != NULL else NULL
    cdef int64_t before = block[0] if old != NULL else 0
    return counted(<int64_t *>realloc(block, size + 8 * HEADER), before, size)


cdef void release(void *_context, void *address, size_t _size) noexcept:
    global held
    if address != NULL:
        held -= (<int64_t *>address)[-HEADER]
        free(<int64_t *>address - HEADER)
