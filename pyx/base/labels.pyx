"""Chores on whole arrays of labels: numbering, renumbering, and combining rows by label.

Each is one random access a row, so each fetches its table some rows ahead.
"""

from libc.stdint cimport int32_t, int64_t, uint64_t

from mpi_cluster.kernels.base.jobs cimport Job
from mpi_cluster.kernels.base.types cimport label_t, prefetch

import numpy as np

from mpi_cluster.base.arrays import large_empty

cdef enum:
    AHEAD = 32
    PIECE = 1 << 15  # rows

ctypedef fused number_t:
    int64_t
    double


cdef class LookUp(Job):
    cdef const int32_t[::1] keys
    cdef const int32_t[::1] narrow_table
    cdef const int64_t[::1] wide_table
    cdef int32_t[::1] narrow
    cdef int64_t[::1] wide
    cdef Py_ssize_t first
    cdef bint is_wide

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef const int32_t *keys = &self.keys[start]
        if self.is_wide:
            fetch_entries(keys, stop - start, &self.wide_table[0] - self.first, &self.wide[start])
        else:
            fetch_entries(
                keys, stop - start, &self.narrow_table[0] - self.first, &self.narrow[start]
            )


cdef void fetch_entries(
    const int32_t *keys, Py_ssize_t count, const label_t *table, label_t *out
) noexcept nogil:
    cdef Py_ssize_t i, fetched = max(count - 2 * AHEAD, 0)
    for i in range(fetched):
        prefetch(table + keys[i + 2 * AHEAD])
        out[i] = table[keys[i]]
    for i in range(fetched, count):
        out[i] = table[keys[i]]


def look_up(keys, table, Py_ssize_t first, int threads, out=None):
    """`table[keys - first]`, for a table of int32 or int64. `out` may be `keys` itself."""
    cdef LookUp job = LookUp()
    if out is None:
        out = large_empty(len(keys), table.dtype)
    job.keys, job.first, job.is_wide = keys, first, table.itemsize == 8
    if job.is_wide:
        job.wide_table, job.wide = table, out
    else:
        job.narrow_table, job.narrow = table, out
    job.run(len(keys), PIECE, threads)
    return out


def relabel(labels, numbers, int threads, out=None):
    """`numbers[labels]`, where -1 stays -1."""
    return look_up(labels, np.concatenate([[-1], numbers], dtype=numbers.dtype), -1, threads, out)


cdef inline uint64_t home(int64_t key, int bits) noexcept nogil:
    cdef uint64_t mixed = <uint64_t>key * 0x9E3779B97F4A7C15ULL
    return (mixed ^ mixed >> 32) * 0xBF58476D1CE4E5B9ULL >> (64 - bits)


cdef inline int64_t *entry_for(int64_t *table, int bits, int64_t key) noexcept nogil:
    """The (key, number) pair that holds `key`, or else the empty one where it belongs."""
    cdef uint64_t place = home(key, bits)
    while table[2 * place] != key and table[2 * place] >= 0:
        place = (place + 1) & ((<uint64_t>1 << bits) - 1)
    return table + 2 * place


def number_keys(const label_t[::1] keys):
    """The distinct keys that are not negative, as first met; and each row's among them, or -1."""
    numbers = np.empty(keys.shape[0], np.int32)
    cdef int32_t[::1] out = numbers
    cdef int64_t[::1] distinct = np.empty(0, np.int64), table
    cdef int64_t *entry
    cdef Py_ssize_t i, row = 0, found = 0, rows = keys.shape[0]
    cdef int bits = 6
    while row < rows:  # with a larger table each time
        bits += 2 if bits < 20 else 1
        table = np.full(2 << bits, -1, np.int64)
        distinct = np.concatenate([distinct, np.empty((1 << bits - 1) - found, np.int64)])
        with nogil:
            for i in range(found):
                entry = entry_for(&table[0], bits, distinct[i])
                entry[0], entry[1] = distinct[i], i
            while row < rows and found < distinct.shape[0]:
                prefetch(&table[2 * home(keys[min(row + AHEAD, rows - 1)], bits)])
                out[row] = -1
                if keys[row] >= 0:
                    entry = entry_for(&table[0], bits, keys[row])
                    if entry[0] < 0:
                        entry[0], entry[1], distinct[found] = keys[row], found, keys[row]
                        found += 1
                    out[row] = entry[1]
                row += 1
    return np.array(distinct[:found]), numbers


def fold_rows(number_t[:, ::1] table, const int64_t[::1] places, const number_t[:, ::1] rows, how):
    """`how.at(table, places, rows)`: np.minimum or np.maximum of doubles, or np.add or
    np.bitwise_or of integers. NumPy's own is slow on rows."""
    cdef bint first_kind = how in (np.minimum, np.add)
    cdef Py_ssize_t i, j, count = places.shape[0]
    cdef number_t *target
    with nogil:
        for i in range(count):
            prefetch(&table[places[min(i + AHEAD, count - 1)], 0])
            target = &table[places[i], 0]
            for j in range(rows.shape[1]):
                if number_t is double:
                    target[j] = (
                        min(target[j], rows[i, j]) if first_kind else max(target[j], rows[i, j])
                    )
                else:
                    target[j] = target[j] + rows[i, j] if first_kind else target[j] | rows[i, j]
