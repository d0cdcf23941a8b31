"""Numbers for strings of bytes, as they are first met, with no Python object for a row or a name.

An open-addressed table holds each name's number beside half of its hash, and the names lie end to
end. Zero bytes at a name's end do not count, as in NumPy.
"""

from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

from mpi_cluster.kernels.base.types cimport prefetch

import numpy as np

from mpi_cluster.base.texts import MOST_PADDED

cdef enum:
    BATCH = 64

cdef struct Name:
    const char *text
    Py_ssize_t length
    uint64_t mark  # half of a hash


cdef inline Name name_of(const char *text, Py_ssize_t length) noexcept nogil:
    while length and not text[length - 1]:
        length -= 1
    cdef uint64_t mixed = length, word
    cdef Py_ssize_t done = 0
    while done + 8 <= length:
        memcpy(&word, text + done, 8)
        mixed = (mixed ^ word) * 0x9E3779B97F4A7C15ULL
        mixed ^= mixed >> 32
        done += 8
    word = 0
    while done < length:
        word = word << 8 | <uint8_t>text[done]
        done += 1
    mixed = (mixed ^ word) * 0x9E3779B97F4A7C15ULL
    return Name(text, length, (mixed ^ mixed >> 32) * 0xBF58476D1CE4E5B9ULL >> 32)


cdef class NameTable:
    cdef uint64_t[::1] slots  # the mark, then the number + 1; 0 where empty
    cdef int64_t[::1] starts
    cdef uint8_t[::1] store
    cdef readonly Py_ssize_t count, longest

    def __init__(self):
        self.slots, self.starts = np.zeros(16, np.uint64), np.zeros(9, np.int64)
        self.store = np.empty(64, np.uint8)

    def number_spans(self, const uint8_t[::1] data, const int64_t[::1] starts, stops):
        """Of each `data[start:stop]`."""
        cdef const int64_t[::1] ends = stops
        cdef const char *text = <const char *>(&data[0] if data.shape[0] else &self.store[0])
        cdef int32_t[::1] numbers = np.empty(starts.shape[0], np.int32)
        cdef Name[BATCH] batch
        cdef Py_ssize_t row, last = starts.shape[0] - 1
        for row in range(last + 1):
            batch[row % BATCH] = name_of(text + starts[row], ends[row] - starts[row])
            if row % BATCH == BATCH - 1 or row == last:
                self.number_batch(batch, row % BATCH + 1, &numbers[row - row % BATCH])
        return np.asarray(numbers)

    def number_objects(self, list names):
        """Of each str or bytes. Anything else is a TypeError."""
        cdef int32_t[::1] numbers = np.empty(len(names), np.int32)
        cdef Name[BATCH] batch
        cdef const char *text
        cdef Py_ssize_t row, length = 0, last = len(names) - 1
        for row, name in enumerate(names):
            if isinstance(name, bytes):
                text, length = name, len(name)
            else:
                text = PyUnicode_AsUTF8AndSize(name, &length)
            batch[row % BATCH] = name_of(text, length)
            if row % BATCH == BATCH - 1 or row == last:
                self.number_batch(batch, row % BATCH + 1, &numbers[row - row % BATCH])
        return np.asarray(numbers)

    def names(self, Py_ssize_t first):
        """From this number on, in the form that `base.texts` describes."""
        cdef const char *text = <const char *>&self.store[0]
        cdef Py_ssize_t i, length
        if self.longest > MOST_PADDED:
            return np.array(
                [text[self.starts[i]:self.starts[i + 1]] for i in range(first, self.count)], object
            )
        cdef uint8_t[:, ::1] out = np.zeros((self.count - first, self.longest or 1), np.uint8)
        for i in range(first, self.count):
            length = self.starts[i + 1] - self.starts[i]
            memcpy(&out[i - first, 0], text + self.starts[i], length)
        return np.asarray(out).view(f"S{out.shape[1]}")[:, 0]

    cdef int number_batch(self, const Name *batch, Py_ssize_t size, int32_t *numbers) except -1:
        """A look-up is three dependent reads, so each is first fetched for the whole batch."""
        cdef uint64_t mask = self.slots.shape[0] - 1
        cdef Py_ssize_t i
        for i in range(size):
            prefetch(&self.slots[batch[i].mark & mask])
        for i in range(size):
            numbers[i] = max(<int32_t>self.slots[batch[i].mark & mask] - 1, 0)
            prefetch(&self.starts[numbers[i]])
        for i in range(size):
            prefetch(&self.store[0] + self.starts[numbers[i]])
        for i in range(size):
            numbers[i] = self.number(batch[i])
        return 0

    cdef int32_t number(self, Name name) except -1:
        cdef uint64_t mask = self.slots.shape[0] - 1, place = name.mark & mask
        cdef Py_ssize_t found
        while self.slots[place]:
            found = <uint32_t>self.slots[place] - 1
            if (
                self.slots[place] >> 32 == name.mark
                and self.starts[found + 1] - self.starts[found] == name.length
                and not memcmp(&self.store[0] + self.starts[found], name.text, name.length)
            ):
                return found
            place = (place + 1) & mask
        self.slots[place] = name.mark << 32 | <uint64_t>(self.count + 1)
        self.append(name.text, name.length)
        return self.count - 1

    cdef int append(self, const char *text, Py_ssize_t length) except -1:
        cdef Py_ssize_t end = self.starts[self.count]
        if end + length > self.store.shape[0]:
            self.store = np.pad(self.store, (0, end + length))
        memcpy(&self.store[0] + end, text, length)
        self.count += 1
        self.starts[self.count], self.longest = end + length, max(self.longest, length)
        if 2 * self.count == self.slots.shape[0]:
            self.enlarge()
        return 0

    cdef int enlarge(self) except -1:
        cdef uint64_t[::1] old = self.slots
        cdef uint64_t place, mask = 2 * old.shape[0] - 1
        cdef Py_ssize_t i
        self.slots = np.zeros(mask + 1, np.uint64)
        self.starts = np.pad(self.starts, (0, self.count))
        for i in range(old.shape[0]):
            if old[i]:
                place = old[i] >> 32 & mask
                while self.slots[place]:
                    place = (place + 1) & mask
                self.slots[place] = old[i]
        return 0
