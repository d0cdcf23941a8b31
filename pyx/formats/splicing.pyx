"""Adding cells to the end of each line of a text table, and leaving every other byte alone."""

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memchr, memcpy, memset

import numpy as np

cdef enum:
    LF = 10
    CR = 13


cdef inline const char *next_of(const char *start, const char *end, char mark) noexcept nogil:
    cdef const char *found = <const char *>memchr(start, mark, end - start)
    return found if found != NULL else end


def line_ends(bytes lines):
    """Where each line's text ends: before its LF, CR LF or CR, or at the end of all."""
    cdef const char *first = lines
    cdef const char *end = first + len(lines)
    cdef const char *place = first
    cdef const char *feed = next_of(first, end, LF)
    cdef const char *back = next_of(first, end, CR)
    result = np.empty(len(lines), np.int64)  # only the pages that are used take memory
    cdef int64_t[::1] ends = result
    cdef Py_ssize_t count = 0
    with nogil:
        while place < end:
            if feed < place:
                feed = next_of(place, end, LF)
            if back < place:
                back = next_of(place, end, CR)
            place = feed if feed < back else back
            ends[count] = place - first
            count += 1
            place += 1 + (back + 1 == feed)
    return result[:count]


def splice(
    bytes lines,
    const int64_t[::1] ends,
    const int64_t[::1] separators,
    const uint8_t[::1] is_row,
    const uint8_t[::1] cells,
    const int64_t[::1] starts,
    char separator,
):
    """The lines, each with so many separators added, and then its cells if it ends a row."""
    cdef const char *text = lines
    cdef Py_ssize_t line, size = len(lines), done = 0, row = 0
    memory = np.empty(size + np.sum(separators) + len(cells) + 1, np.uint8)
    cdef uint8_t[::1] view = memory
    cdef char *first = <char *>&view[0]
    cdef char *out = first
    with nogil:
        for line in range(ends.shape[0]):
            memcpy(out, text + done, ends[line] - done)
            out += ends[line] - done
            done = ends[line]
            memset(out, separator, separators[line])
            out += separators[line]
            if is_row[line]:
                memcpy(out, &cells[starts[row]], starts[row + 1] - starts[row])
                out += starts[row + 1] - starts[row]
                row += 1
        memcpy(out, text + done, size - done)
    return first[:out - first + size - done]
