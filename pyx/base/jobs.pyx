"""The one parallel loop, and the only module built with OpenMP.

A kernel subclasses Job, keeps its arrays as attributes and overrides `work`. `run` deals out
pieces of the range, in order, to whichever thread is free. Between pieces the calling thread lets
Python handle signals, so Ctrl-C stops any kernel.
"""

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport parallel, threadid
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

import os

cdef double POLL_SECONDS = 0.05
cdef double fraction_done = 0
cdef bint threads_started = False, threads_lost = False


def _after_fork():
    # A forked child inherits OpenMP's record of its threads but not the threads, and would hang.
    global threads_lost
    threads_lost = threads_started


os.register_at_fork(after_in_child=_after_fork)


def progress():
    """How much of the running kernel is done, from 0 to 1. 0 when none has run for long."""
    return fraction_done


cdef double now() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec + 1e-9 * time.tv_nsec


cdef void serve(Job job, int thread) noexcept nogil:
    cdef Py_ssize_t start = fetch_add(&job.taken, job.step)
    while start < job.items and not job.should_stop(thread):
        job.work(start, min(start + job.step, job.items), thread)
        start = fetch_add(&job.taken, job.step)


cdef class Job:
    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        pass

    cdef int run(self, Py_ssize_t items, Py_ssize_t step, int threads) except -1:
        """Call `work` on [0, items) in pieces of `step`, with `thread` below `threads`."""
        global fraction_done, threads_started
        self.items, self.step, self.taken = items, max(step, 1), 0
        self.next_poll = now() + POLL_SECONDS
        if threads == 1 or items <= self.step or threads_lost:
            with nogil:
                serve(self, 0)
        else:
            threads_started = True
            with nogil, parallel(num_threads=threads):
                serve(self, threadid())
        fraction_done = 0
        if self.stopped:
            raise self.interruption
        return 0

    cdef bint should_stop(self, int thread) noexcept nogil:
        global fraction_done
        if thread == 0 and not self.stopped and now() > self.next_poll:
            self.next_poll = now() + POLL_SECONDS
            fraction_done = min(<double>self.taken / self.items, 1.0)
            with gil:
                try:
                    PyErr_CheckSignals()
                except BaseException as error:
                    self.interruption, self.stopped = error, True
        return self.stopped
