cdef extern from *:
    Py_ssize_t fetch_add "__sync_fetch_and_add"(Py_ssize_t *, Py_ssize_t) nogil

cdef struct Share:  # of the range, for one thread to start with
    Py_ssize_t start, next, stop
    Py_ssize_t padding[13]  # against false sharing

cdef class Job:
    cdef bint stopped  # a long task may look at this, and give up
    cdef Py_ssize_t items, step
    cdef Share *shares
    cdef int sharers
    cdef double next_poll
    cdef object interruption

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil
    cdef int run(self, Py_ssize_t items, Py_ssize_t step, int threads) except -1
    cdef bint should_stop(self, int thread) noexcept nogil
