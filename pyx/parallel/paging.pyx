"""NumPy's arrays in a file, so that their memory can be given back at any moment.

An `Arena` maps the file at a fixed window of addresses: byte i of the file is always at base + i.
Dropping pages therefore loses nothing, whoever is using them, and they return at the next touch.
Each `Tenant` is a NumPy allocator (NEP 49) that takes whole granules of the file, and packs
middling arrays into one. The disk is reserved before a granule is first used, and freed granules
are used again as they are: punching a hole would first write it out, on most file systems.

Under a limit on the address space the arena is `confined`: only the granules of the tenant whose
turn it is are mapped. A touch of any other faults, and the handler maps that granule.

The GIL guards the tables. The watcher and the handler use none of them.
"""

from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.signal cimport SIGBUS, SIGSEGV, raise_
from libc.stdint cimport int64_t
from libc.stdlib cimport free, realloc, strtoll
from libc.string cimport memcpy, memmove, memset, strlen
from posix.mman cimport (
    MADV_DONTNEED,
    MAP_FAILED,
    MAP_FIXED,
    MAP_SHARED,
    PROT_READ,
    PROT_WRITE,
    madvise,
    mmap,
    munmap,
)
from posix.signal cimport SA_SIGINFO, sigaction, sigaction_t, siginfo_t
from posix.unistd cimport _exit, close, fsync, pread, usleep, write

from mpi_cluster.kernels.parallel.allocator cimport (
    DEFAULT_HANDLER, SET_HANDLER, Handler, SetHandler, numpy_entry
)

cdef extern from *:
    """
    #include <errno.h>
    #include <fcntl.h>
    #ifndef __linux__  /* only so that it compiles */
    #define MADV_HUGEPAGE MADV_NORMAL
    #define posix_fallocate(file, start, length) ENOSYS
    #endif
    """
    int MADV_HUGEPAGE, ENOMEM
    int getpagesize() nogil
    int posix_fallocate(int, int64_t, int64_t) nogil

cdef enum:
    GRANULE = 1 << 21  # a huge page: the kernel may dirty all of one for a single write
    WATCH_MICROSECONDS = 1000
    IDLE_MICROSECONDS = 20000  # while the file is empty

cdef struct Granule:
    int users  # 0 where it is free
    int tenant
    int run  # at the start of an array: how many granules it has

cdef struct Usage:
    int64_t addressed, resident, of_files

cdef Handler *heap = handler_in(<object>(<void **>numpy_entry(DEFAULT_HANDLER))[0])
cdef void *open_arena = NULL
cdef sigaction_t[2] former_actions  # of SIGSEGV and SIGBUS


cdef class Arena:
    """One is open at a time. It lives on until the last of its arrays is freed."""

    cdef bytes last_words
    cdef const char *words
    cdef int file, meter
    cdef char *base
    cdef int64_t span, ceiling, slack
    cdef bint confined
    cdef Usage emptied  # as it was when the pages were last dropped
    cdef Granule *granules
    cdef Py_ssize_t count
    cdef int64_t touched  # bytes of the pages dropped since the file was last flushed
    cdef public int64_t most_dirty  # unless 0, the file is flushed when they pass it
    cdef readonly int error  # why an array was last refused

    def __init__(self, file, meter, size_t base, span, ceiling, slack, confined, bytes last_words):
        """It takes over two descriptors: the `file`, and /proc/self/statm as the `meter`.

        Up to `slack` bytes may stay resident between turns. If the disk fails under a page, the
        process says `last_words` and exits.
        """
        global open_arena
        cdef sigaction_t action
        self.file, self.meter = file, meter
        self.base, self.span, self.ceiling, self.slack = <char *>base, span, ceiling, slack
        self.confined, self.last_words, self.words = confined, last_words, last_words
        self.emptied = self.usage()
        open_arena = <void *>self
        memset(&action, 0, sizeof(action))
        action.sa_sigaction, action.sa_flags = on_fault, SA_SIGINFO
        sigaction(SIGSEGV, &action, &former_actions[0])
        sigaction(SIGBUS, &action, &former_actions[1])

    def __dealloc__(self):
        if self.base != NULL:
            munmap(self.base, self.count * GRANULE)
            close(self.file)
            close(self.meter)
        free(self.granules)

    @property
    def size(self):
        """Of the file, which never shrinks."""
        return self.count * GRANULE

    def close(self):
        """Arrays that are still alive stay usable."""
        global open_arena
        sigaction(SIGSEGV, &former_actions[0], NULL)
        sigaction(SIGBUS, &former_actions[1], NULL)
        open_arena = NULL
        self.drop()
        self.admit(-1)

    def admit(self, int tenant):
        """Make way for a tenant's turn, or for all tenants if it is negative."""
        cdef Py_ssize_t place, start = 0
        self.tidy(self.slack)
        if not self.confined:
            return
        self.drop()
        for place in range(self.count + 1):
            if place == self.count or not self.belongs(place, tenant):
                if start < place and not self.map(start, place - start):
                    raise MemoryError("One turn's arrays pass the limit on the address space.")
                start = place + 1

    def watch(self):
        """Until it is closed, drop the pages whenever the process passes the ceiling."""
        with nogil:
            while open_arena == <void *>self:
                self.make_room(0)
                usleep(WATCH_MICROSECONDS if self.count else IDLE_MICROSECONDS)

    cdef void make_room(self, int64_t size) noexcept nogil:
        """At any time, in any thread. A few pages stay, so that a full heap stops no work."""
        cdef Usage now = self.usage()
        if now.resident + size > self.ceiling and now.of_files - self.emptied.of_files > self.slack:
            self.touched += now.of_files - self.emptied.of_files
            madvise(self.base, self.count * GRANULE, MADV_DONTNEED)

    cdef bint belongs(self, Py_ssize_t place, int tenant) noexcept:
        return self.granules[place].users and (tenant < 0 or self.granules[place].tenant == tenant)

    cdef bint holds(self, const void *address) noexcept nogil:
        return <size_t>address - <size_t>self.base < <size_t>self.count * GRANULE

    cdef Usage usage(self) noexcept nogil:
        cdef char[128] text
        cdef char *rest = text
        cdef Usage now
        cdef Py_ssize_t length = pread(self.meter, text, sizeof(text) - 1, 0)
        text[max(length, 0)] = 0
        now.addressed = strtoll(rest, &rest, 10) * getpagesize()
        now.resident = strtoll(rest, &rest, 10) * getpagesize()
        now.of_files = strtoll(rest, &rest, 10) * getpagesize()
        return now

    cdef void tidy(self, int64_t slack) noexcept nogil:
        """Only between turns."""
        cdef Usage now = self.usage()
        if now.of_files - self.emptied.of_files > slack:
            self.drop()
        elif self.confined and now.addressed - self.emptied.addressed > slack:
            self.drop()
        self.flush_if_due()

    cdef void flush_if_due(self) noexcept nogil:
        if self.touched > self.most_dirty > 0:
            fsync(self.file)
            self.touched = 0

    cdef void drop(self) noexcept nogil:
        """Mapping anew frees the page tables too, which would grow with the file."""
        self.touched += max(self.usage().of_files - self.emptied.of_files, 0)
        if self.confined:
            munmap(self.base, self.count * GRANULE)
        elif self.count:
            self.map(0, self.count)
        self.emptied = self.usage()

    cdef bint map(self, int64_t first, int64_t count) noexcept nogil:
        cdef char *start = self.base + first * GRANULE
        cdef int access = PROT_READ | PROT_WRITE, flags = MAP_SHARED | MAP_FIXED
        if mmap(start, count * GRANULE, access, flags, self.file, first * GRANULE) == MAP_FAILED:
            return False
        madvise(start, count * GRANULE, MADV_HUGEPAGE)
        return True

    cdef char *take(self, size_t size, int tenant, bint zeroed) noexcept:
        """The first run of free granules that is long enough."""
        cdef Py_ssize_t place, first = 0, known = self.count, run = (size - 1) // GRANULE + 1
        for place in range(known):
            if self.granules[place].users:
                first = place + 1
            elif place + 1 - first == run:
                break
        self.error = self.grow(first + run) if first + run > known else 0
        if not self.error and self.confined and not self.map(first, run):
            self.error = ENOMEM
        if self.error:
            return NULL
        for place in range(first, first + run):
            self.granules[place] = Granule(1, tenant, run)
        self.make_room(size)
        self.flush_if_due()
        if zeroed:  # new granules are zero already
            memset(self.base + first * GRANULE, 0, min(<size_t>(known - first) * GRANULE, size))
        return self.base + first * GRANULE

    cdef int grow(self, Py_ssize_t count) noexcept:
        cdef void *table = NULL
        cdef int64_t more = count - self.count
        if count <= self.span // GRANULE:
            table = realloc(self.granules, count * sizeof(Granule))
        if table == NULL:
            return ENOMEM
        self.granules = <Granule *>table
        memset(self.granules + self.count, 0, more * sizeof(Granule))
        cdef int error = posix_fallocate(self.file, self.count * GRANULE, more * GRANULE)
        if not error and not self.confined and not self.map(self.count, more):
            error = ENOMEM
        if not error:
            self.count = count
        return error

    cdef Granule *granule_of(self, const void *address) noexcept:
        return self.granules + (<char *>address - self.base) // GRANULE

    cdef void give_back(self, const void *address) noexcept:
        cdef Granule *first = self.granule_of(address)
        cdef int place
        for place in range(first.run):
            first[place].users -= 1


cdef class Tenant:
    cdef Arena arena
    cdef int number
    cdef size_t least, packed
    cdef int64_t heap_ceiling, on_heap  # the latter counts arrays that are not yet touched too
    cdef char *shared  # the granule that middling arrays are packed into; the tenant is one user
    cdef Handler handler

    def __init__(self, Arena arena, int number, size_t least, heap_ceiling=0):
        """Arrays of under `least` bytes go on the heap, and others while below `heap_ceiling`."""
        self.heap_ceiling, self.on_heap = heap_ceiling, arena.usage().resident
        self.arena, self.number, self.least = arena, number, least or 1
        memcpy(self.handler.name, b"scratch", 8)
        self.handler.version, self.handler.context = 1, <void *>self
        self.handler.allocate, self.handler.allocate_zeros = allocate, allocate_zeros
        self.handler.reallocate, self.handler.release = reallocate, release

    def __dealloc__(self):
        if self.shared != NULL and self.arena is not None:
            self.arena.give_back(self.shared)

    def install(self):
        """Allocate the arrays of the calling context from now on."""
        capsule = PyCapsule_New(&self.handler, "mem_handler", forget_tenant)
        Py_INCREF(self)
        (<SetHandler>numpy_entry(SET_HANDLER))(capsule)

    cdef bint fits_heap(self, int64_t size) noexcept:
        if self.on_heap + size > self.heap_ceiling:
            return False
        return self.arena.usage().resident + size <= self.heap_ceiling

    cdef void *take(self, size_t size, bint zeroed) noexcept:
        cdef char *start
        if size < self.least or self.fits_heap(size):
            self.on_heap += size
            if zeroed:
                return heap.allocate_zeros(heap.context, size, 1)
            return heap.allocate(heap.context, size)
        if size > GRANULE // 2:
            return self.arena.take(size, self.number, zeroed)
        if self.shared != NULL and self.arena.granule_of(self.shared).users == 1:
            self.packed = 0
        if self.shared == NULL or self.packed + size > GRANULE:
            start = self.arena.take(GRANULE, self.number, False)
            if start == NULL:
                return NULL
            if self.shared != NULL:
                self.arena.give_back(self.shared)
            self.shared, self.packed = start, 0
        start = self.shared + self.packed
        self.packed += (size + 63) // 64 * 64
        self.arena.granule_of(start).users += 1
        return memset(start, 0, size) if zeroed else start


cdef Handler *handler_in(object capsule) noexcept:
    return <Handler *>PyCapsule_GetPointer(capsule, "mem_handler")


cdef void forget_tenant(object capsule) noexcept:
    Py_DECREF(<object>handler_in(capsule).context)


cdef void *allocate(void *tenant, size_t size) noexcept with gil:
    return (<Tenant>tenant).take(size, False)


cdef void *allocate_zeros(void *tenant, size_t count, size_t size) noexcept with gil:
    return (<Tenant>tenant).take(count * size, True)


cdef void *reallocate(void *tenant, void *old, size_t size) noexcept with gil:
    """NumPy does not say how long the array was, so all that follows it in its run is copied."""
    cdef Arena arena = (<Tenant>tenant).arena
    if not arena.holds(old):
        return heap.reallocate(heap.context, old, size)
    cdef size_t most = arena.granule_of(old).run * <size_t>GRANULE - <size_t>old % GRANULE
    cdef void *moved = (<Tenant>tenant).take(size, False)
    if moved != NULL:
        memmove(moved, old, min(size, most))
        arena.give_back(old)
    return moved


cdef void release(void *tenant, void *address, size_t size) noexcept with gil:
    if (<Tenant>tenant).arena.holds(address):
        (<Tenant>tenant).arena.give_back(address)
    else:
        (<Tenant>tenant).on_heap -= size
        heap.release(heap.context, address, size)


cdef void on_fault(int number, siginfo_t *fault, void *_context) noexcept nogil:
    if open_arena == NULL or not (<Arena>open_arena).holds(fault.si_addr):
        sigaction(number, &former_actions[number == SIGBUS], NULL)
        raise_(number)
    else:
        mend(<Arena>open_arena, number, <char *>fault.si_addr)


cdef void mend(Arena arena, int number, char *address) noexcept nogil:
    if number == SIGBUS or not arena.map((address - arena.base) // GRANULE, 1):
        write(2, arena.words, strlen(arena.words))
        _exit(1)


def tidy():
    """Between turns: drop the open arena's pages, if there are many."""
    if open_arena != NULL:
        (<Arena>open_arena).tidy((<Arena>open_arena).slack)


def copy_runs(const int64_t[::1] sources, const int64_t[::1] targets, const int64_t[::1] lengths):
    """Between turns: copy runs of bytes from addresses to addresses, and tidy on the way."""
    cdef Py_ssize_t run
    cdef int64_t done, length
    cdef char *source
    cdef char *target
    cdef Arena arena = <Arena>open_arena if open_arena != NULL else None
    cdef bint paged = arena is not None
    with nogil:
        for run in range(lengths.shape[0]):
            source, target = <char *>sources[run], <char *>targets[run]
            done = 0
            while done < lengths[run]:
                length = min(lengths[run] - done, GRANULE)
                memcpy(target + done, source + done, length)
                done += length
                if paged and (arena.holds(source) or arena.holds(target)):
                    arena.tidy(2 * arena.slack)
