"""The one parallel loop, and the only module built with OpenMP.

A kernel subclasses Job, keeps its arrays as attributes and overrides `work`. `run` gives each
thread one stretch of the range, in pieces, and a thread that has finished takes pieces of the
others'. So a thread mostly returns to memory that it touched first, and two seldom clear the same
fresh page. Between pieces the calling thread lets Python handle signals, so Ctrl-C stops
any kernel.

OpenMP keeps a team for each thread that has led one. A forked child inherits that record, whichever
library made it, but not the team, and would wait for it for ever. So there a new thread leads.
"""

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport parallel, threadid
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec
from posix.unistd cimport getpid

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_t:
        pass
    int pthread_create(pthread_t *, void *, void *(*)(void *) noexcept nogil, void *)
    int pthread_join(pthread_t, void **)

cdef extern from *:
    """
    #ifndef _OPENMP
    #define omp_get_max_threads() 1
    #endif
    """
    int omp_get_max_threads()

cdef enum:
    FORKED_WITHOUT_EXEC = 0x40  # among the flags in Linux's /proc/PID/stat

cdef struct Team:
    void *job
    int first, threads

cdef double POLL_SECONDS = 0.05
cdef double fraction_done = 0


cdef bint born_of_fork():
    try:
        with open("/proc/self/stat", "rb") as status:
            return int(status.read().rpartition(b")")[2].split()[6]) & FORKED_WITHOUT_EXEC
    except OSError:
        return False


cdef long unforked_pid = 0 if born_of_fork() else getpid()


def openmp_limit():
    """The threads that OpenMP would take now, which `threadpool_limits` lowers."""
    return omp_get_max_threads()


def progress():
    """How much of the running kernel is done, from 0 to 1. 0 when none has run for long."""
    return fraction_done


cdef double now() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec + 1e-9 * time.tv_nsec


cdef void serve(Job job, int thread) noexcept nogil:
    cdef Share *share
    cdef Py_ssize_t start
    cdef int turn
    for turn in range(job.sharers):
        share = job.shares + (thread + turn) % job.sharers
        while share.next < share.stop and not job.should_stop(thread):
            start = fetch_add(&share.next, job.step)
            if start < share.stop:
                job.work(start, min(start + job.step, job.items), thread)


cdef double fraction_taken(Job job) noexcept nogil:
    cdef Py_ssize_t taken = 0
    cdef int thread
    for thread in range(job.sharers):
        taken += min(job.shares[thread].next, job.shares[thread].stop) - job.shares[thread].start
    return min(<double>taken / job.items, 1.0)


cdef void *lead(void *given) noexcept nogil:
    cdef Team *team = <Team *>given
    with parallel(num_threads=team.threads):
        serve(<Job>team.job, team.first + threadid())
    return NULL


cdef void serve_in_threads(Job job, int threads) noexcept nogil:
    cdef Team team = Team(<void *>job, 0, threads)
    cdef pthread_t leader
    if getpid() == unforked_pid:
        lead(&team)
        return
    team.first, team.threads = 1, threads - 1
    cdef bint started = pthread_create(&leader, NULL, lead, &team) == 0
    serve(job, 0)
    if started:
        pthread_join(leader, NULL)


cdef class Job:
    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        pass

    cdef int run(self, Py_ssize_t items, Py_ssize_t step, int threads) except -1:
        """Call `work` on [0, items) in pieces of `step`, with `thread` below `threads`."""
        global fraction_done
        self.items, self.step = items, max(step, 1)
        cdef Py_ssize_t thread, start, pieces = (items + self.step - 1) // self.step
        self.sharers = threads if pieces > 1 else 1
        room = bytearray(self.sharers * sizeof(Share))
        self.shares = <Share *><char *>room
        for thread in range(self.sharers):
            start = pieces * thread // self.sharers * self.step
            self.shares[thread].start = self.shares[thread].next = start
            self.shares[thread].stop = pieces * (thread + 1) // self.sharers * self.step
        self.next_poll = now() + POLL_SECONDS
        with nogil:
            if self.sharers == 1:
                serve(self, 0)
            else:
                serve_in_threads(self, threads)
        fraction_done = 0
        if self.stopped:
            raise self.interruption
        return 0

    cdef bint should_stop(self, int thread) noexcept nogil:
        global fraction_done
        if thread == 0 and not self.stopped and now() > self.next_poll:
            self.next_poll = now() + POLL_SECONDS
            fraction_done = fraction_taken(self)
            with gil:
                try:
                    PyErr_CheckSignals()
                except BaseException as error:
                    self.interruption, self.stopped = error, True
        return self.stopped
