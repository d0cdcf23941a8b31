"""NumPy's hook for the memory of arrays, whose headers the build does without."""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport uint8_t

cdef enum:
    SET_HANDLER = 304  # places in NumPy's table of functions, which never change
    DEFAULT_HANDLER = 306

cdef struct Handler:  # PyDataMem_Handler
    char[127] name
    uint8_t version
    void *context
    void *(*allocate)(void *, size_t) noexcept
    void *(*allocate_zeros)(void *, size_t, size_t) noexcept
    void *(*reallocate)(void *, void *, size_t) noexcept
    void (*release)(void *, void *, size_t) noexcept

ctypedef object (*SetHandler)(object)


cdef inline void *numpy_entry(int place) except NULL:
    from numpy._core import _multiarray_umath
    return (<void **>PyCapsule_GetPointer(_multiarray_umath._ARRAY_API, NULL))[place]
