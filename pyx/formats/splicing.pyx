"""Adding cells to the lines of a text table, or finding some, and leaving other bytes alone."""

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memchr, memcpy, memset

import numpy as np

cdef enum:
    LF = 10
    CR = 13
    SPACE = 32
    QUOTE = 34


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


def cell_spans(
    bytes lines,
    const int64_t[::1] ends,
    const uint8_t[::1] is_row,
    const uint8_t[::1] skipped,
    const int64_t[::1] slots,
    char separator,
):
    """Where each row's cells start and stop, for the columns whose slot is not -1.

    Quotation marks count as in Python's csv. A space as the separator stands for any run of spaces.
    """
    cdef const char *text = lines
    result = np.zeros((np.count_nonzero(is_row) + 1, np.max(slots) + 1, 2), np.int64)
    cdef int64_t[:, :, ::1] spans = result
    cdef Py_ssize_t line, at = 0, start = 0, row = 0, column = 0
    cdef bint quoted = False, may_open = True, parts
    with nogil:
        for line in range(ends.shape[0]):
            if not quoted:
                start, column, may_open = at, 0, True
            while at <= ends[line] and not skipped[line]:
                parts = at == ends[line] or text[at] == separator
                if text[at] == QUOTE and (quoted or may_open):
                    quoted, may_open = not quoted, True  # a second one opens it again
                elif parts and not quoted:
                    if at > start or separator != SPACE:
                        if column < slots.shape[0] and slots[column] >= 0:
                            spans[row, slots[column], 0] = start
                            spans[row, slots[column], 1] = at
                        column += 1
                    start, may_open = at + 1, True
                else:
                    may_open = may_open and text[at] == SPACE
                at += 1
            at = ends[line] + 1 + (text[ends[line]] == CR and text[ends[line] + 1] == LF)
            row += is_row[line]
    return result[:row]
