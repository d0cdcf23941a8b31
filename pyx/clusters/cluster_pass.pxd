from libc.stdint cimport int32_t, uint32_t

from mpi_cluster.kernels.base.rows cimport RowJob

cdef enum:
    BATCH = 2048  # rows, whose list stays in the first cache
    AHEAD = 96  # rows, whose records are on their way from memory

cdef enum Phase:
    OPEN, ADD, CLOSE

cdef struct Records:
    Py_ssize_t size
    int32_t rows[BATCH]
    char *records[BATCH + AHEAD]


cdef class ClusterPass(RowJob):
    cdef const int32_t[::1] labels
    cdef const double[::1] periods
    cdef bint periodic
    cdef Py_ssize_t count, stride, copies, shares
    cdef char *table
    cdef Phase phase

    cdef void open(self, Py_ssize_t cluster, char *record) noexcept nogil
    cdef void add(self, const Records *batch) noexcept nogil
    cdef void close(self, Py_ssize_t cluster, const char *record, bint first) noexcept nogil
    cdef prepare(self, points, periods)
    cdef fill(self, labels, Py_ssize_t count, Py_ssize_t size, int threads, bint zeroed=*)
    cdef Py_ssize_t spacing(self) noexcept nogil
    cdef int enter(self, Phase phase, Py_ssize_t items, Py_ssize_t step, int threads) except -1
    cdef void scan(
        self, Py_ssize_t start, Py_ssize_t stop, uint32_t lowest, uint32_t span, char *table,
        int thread,
    ) noexcept nogil
