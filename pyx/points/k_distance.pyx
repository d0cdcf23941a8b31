"""Each query's distance to its k-th nearest point, and the points within such a distance.

The distance needs no list of neighbours. For a small k, each lane keeps its k smallest distances in
a table. For a large k, or weights, each row collects distances and selects among them whenever they
have doubled. Either way the memory is that of one leaf's rows for each thread. Arrays are by
position, in the tree or among the queries.
"""

from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy

from mpi_cluster.kernels.base.quantile cimport value_reaching
from mpi_cluster.kernels.points.search cimport (
    Search, Walk, aim, aim_at_rows, check_wrap, set_reach
)
from mpi_cluster.kernels.points.tree cimport Tree
from mpi_cluster.kernels.simd.routines cimport (
    COLLECT, LANES, SMALLEST, Node, Radii, first_bits, pop_bit
)

import numpy as np

from mpi_cluster.base.arrays import large_empty

cdef enum:
    MOST_IN_TABLE = 40  # the table's cost grows with the square of k
    LEAVES = 32  # in one task

cdef double MARGIN = 1.15  # of a guess over the last leaf's radii

cdef struct Found:  # the distances within one row's radius
    double *reduced
    int64_t *weights
    Py_ssize_t count, room, due  # it is time to select at a count of `due`

cdef struct Collector:
    Found rows[LANES]
    const int64_t *weights  # by position, or NULL
    int64_t need
    double guess  # a radius that will probably do for the next leaf
    bint exhausted  # of memory


cdef void select(Collector *collector, Radii *radii, int row) noexcept nogil:
    cdef Found *found = &collector.rows[row]
    cdef double reached = value_reaching(found.reduced, found.weights, &found.count, collector.need)
    radii.radius[row], found.due = min(radii.radius[row], reached), 2 * found.count + LANES


cdef bint make_room(Found *found, bint weighted) noexcept nogil:
    cdef Py_ssize_t room = 2 * found.count + 4 * LANES
    cdef void *memory = realloc(found.reduced, 8 * room)
    if memory:
        found.reduced = <double *>memory
    if memory and weighted:
        memory = realloc(found.weights, 8 * room)
        found.weights = <int64_t *>memory if memory else found.weights
    found.room = room if memory else found.room
    return memory != NULL


cdef void collect(
    Radii *radii, int row, int32_t begin, uint32_t lanes, double *reduced
) noexcept nogil:
    cdef Collector *collector = <Collector *>radii.collector
    cdef Found *found = &collector.rows[row]
    cdef Py_ssize_t lane, count = found.count
    if count + LANES > found.room and not make_room(found, collector.weights != NULL):
        collector.exhausted = True
        return
    if collector.weights:
        while lanes:
            lane = pop_bit(&lanes)
            found.reduced[count] = reduced[lane]
            found.weights[count] = collector.weights[begin + lane]
            count += found.weights[count] > 0
    else:
        for lane in range(LANES):
            found.reduced[count] = reduced[lane]
            count += lanes >> lane & 1
    found.count = count
    if count >= found.due:
        select(collector, radii, row)


cdef class LeafSearch(Search):
    """Calls `search` for each leaf of the queries, with its rows' radii filled in."""
    cdef Tree queries
    cdef double[::1] radii

    cdef void search(self, Walk *walk, Radii *radii, Node leaf, int thread) noexcept nogil:
        pass

    cdef search_all(self, Tree tree, Tree queries, radii):
        self.prepare(tree, INFINITY)
        self.queries, self.radii = queries, radii
        self.run(queries.view.leaves, LEAVES if tree.view.dims < 8 else 1, tree.threads)

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Walk *walk = self.walk(thread)
        cdef const Node *leaf
        cdef Radii radii
        cdef int32_t index, row
        for index in range(start, stop):
            leaf = self.queries.view.nodes + index
            aim(walk, &self.queries.view, index)
            radii.start = index if self.queries is self.tree else self.tree.view.root
            for row in range(LANES):
                radii.radius[row] = self.radii[leaf.begin + row] if row < leaf.size else -1
            self.search(walk, &radii, leaf[0], thread)
            for row in range(leaf.size):
                self.radii[leaf.begin + row] = radii.radius[row] + 0.0  # no zero is negative


cdef class KDistance(LeafSearch):
    cdef int64_t need
    cdef bint in_table
    cdef double[:, ::1] tables
    cdef uint8_t[:, ::1] collectors

    cdef inline Collector *collector(self, int thread) noexcept nogil:
        return <Collector *>&self.collectors[thread, 0]

    cdef void fill_table(self, Walk *walk, Radii *radii, int thread) noexcept nogil:
        cdef Py_ssize_t row, rank
        radii.k = self.need
        radii.smallest = <double *>(<size_t>&self.tables[thread, 8] & ~<size_t>63)
        for rank in range(radii.k):
            for row in range(LANES):
                radii.smallest[rank * LANES + row] = radii.radius[row]
        walk.routines.walk_radii(SMALLEST, &walk.packet, radii)

    cdef void select_each(self, Walk *walk, Radii *radii, int size, int thread) noexcept nogil:
        """Within the guess first, which spares most selections; then the rows that it failed."""
        cdef Collector *collector = self.collector(thread)
        cdef double[LANES] bounds = radii.radius
        cdef double guess = collector.guess
        cdef uint32_t failed, rows = first_bits(size)
        cdef int row
        radii.collect, radii.collector, collector.guess = collect, collector, 0
        while rows:
            for row in range(size):
                radii.radius[row] = min(bounds[row], guess) if rows >> row & 1 else -1
                collector.rows[row].count = 0
                collector.rows[row].due = LANES if collector.weights else self.need
                collector.rows[row].due *= 1 + (guess < INFINITY)
            aim_at_rows(walk, rows)
            walk.routines.walk_radii(COLLECT, &walk.packet, radii)
            failed = 0
            while rows:
                row = pop_bit(&rows)
                select(collector, radii, row)
                if guess <= radii.radius[row] < bounds[row]:
                    failed |= 1u << row
                else:
                    bounds[row] = radii.radius[row]
                    collector.guess = max(collector.guess, MARGIN * bounds[row])
            rows, guess = failed, INFINITY
        radii.radius = bounds

    cdef void search(self, Walk *walk, Radii *radii, Node leaf, int thread) noexcept nogil:
        """In open space first: that bounds the radii, and few of them reach a periodic edge."""
        cdef double widest = 0
        cdef int row, size = leaf.size
        walk.reach = -INFINITY
        for _ in range(2):
            check_wrap(walk)
            if walk.packet.wraps or walk.reach < 0:
                if self.in_table:
                    self.fill_table(walk, radii, thread)
                else:
                    self.select_each(walk, radii, size, thread)
            if not self.tree.view.periods:
                return
            for row in range(size):
                widest = max(widest, radii.radius[row])
            set_reach(walk, widest)
            aim_at_rows(walk, first_bits(size))


def k_distances(Tree tree, Tree queries, int64_t need, const int64_t[::1] weights, bounds):
    """The reduced distance within which each query has `need` points, or that much weight.

    That, or its entry in `bounds` if less. `weights` and `bounds` may be None.
    """
    cdef KDistance job = KDistance()
    cdef int thread, row
    radii = large_empty(len(queries) + LANES, np.float64)
    radii[:len(queries)], radii[len(queries):] = np.inf if bounds is None else bounds, 0
    if need > (len(tree) if weights is None else np.sum(weights)):
        return radii[:len(queries)]
    job.need, job.in_table = need, weights is None and need <= MOST_IN_TABLE
    job.tables = np.empty((tree.threads, (MOST_IN_TABLE + 2) * LANES))
    job.collectors = np.zeros((tree.threads, sizeof(Collector) + 64), np.uint8)
    for thread in range(tree.threads):
        job.collector(thread).need, job.collector(thread).guess = need, INFINITY
        if weights is not None:
            job.collector(thread).weights = &weights[0]
    try:
        job.search_all(tree, queries, radii)
    finally:
        for thread in range(tree.threads):
            for row in range(LANES):
                free(job.collector(thread).rows[row].reduced)
                free(job.collector(thread).rows[row].weights)
    for thread in range(tree.threads):
        if job.collector(thread).exhausted:
            raise MemoryError
    return radii[:len(queries)]


cdef void mark(Radii *radii, int row, int32_t begin, uint32_t lanes, double *_) noexcept nogil:
    while lanes:  # threads may mark one point at once, but all write the same value
        (<uint8_t *>radii.collector)[begin + pop_bit(&lanes)] = True


cdef class Mark(LeafSearch):
    cdef uint8_t[::1] marks

    cdef void search(self, Walk *walk, Radii *radii, Node leaf, int thread) noexcept nogil:
        radii.collect, radii.collector = mark, &self.marks[0]
        walk.routines.walk_radii(COLLECT, &walk.packet, radii)


def mark_within(Tree tree, Tree queries, radii, marks):
    """Set `marks` for the points that are nearer to some query than its reduced radius."""
    cdef Mark job = Mark()
    job.marks = marks.view(np.uint8)
    job.search_all(tree, queries, radii)


cdef struct Entry:
    double reduced
    int32_t position

cdef struct Lists:  # of a leaf's rows, each with `room` entries; then as many to sort them in
    Entry *entries
    int32_t *codes
    const int64_t *keys
    Py_ssize_t kept, room
    Py_ssize_t counts[LANES]


cdef void enlist(
    Radii *radii, int row, int32_t begin, uint32_t lanes, double *distances
) noexcept nogil:
    cdef Lists *lists = <Lists *>radii.collector
    cdef Entry *entries = lists.entries + row * lists.room
    cdef Py_ssize_t lane, count = lists.counts[row]
    if count + LANES > lists.room:  # only where many tie
        memcpy(entries, in_order(lists, row, radii.radius[row]), lists.kept * sizeof(Entry))
        count = lists.kept
    while lanes:
        lane = pop_bit(&lanes)
        entries[count] = Entry(distances[lane], begin + lane)
        count += 1
    lists.counts[row] = count


cdef Entry *in_order(Lists *lists, int row, double radius) noexcept nogil:
    """A row's entries, sorted.

    Each is first placed by counting the rounded distances below its own, which has no branch to
    mispredict. Insertion then mends what the rounding left tied.
    """
    cdef const Entry *entries = lists.entries + row * lists.room
    cdef Entry *ordered = lists.entries + LANES * lists.room
    cdef int32_t *codes = lists.codes
    cdef int32_t i, j, place, count = lists.counts[row], padded = (count + 3) & ~3
    cdef double scale = <double>((1 << 30) // lists.room) / radius if radius > 1e-290 else 0
    cdef Entry entry
    for i in range(count):
        codes[i] = <int32_t>(entries[i].reduced * scale) * count + i
    codes[count] = codes[count + 1] = codes[count + 2] = INT32_MAX
    for i in range(count):
        place = 0
        for j in range(padded):
            place += codes[j] < codes[i]
        ordered[place] = entries[i]
    for i in range(1, count):
        entry, j = ordered[i], i
        while j and precedes(entry, ordered[j - 1], lists.keys):
            ordered[j], j = ordered[j - 1], j - 1
        ordered[j] = entry
    return ordered


cdef inline bint precedes(Entry a, Entry b, const int64_t *keys) noexcept nogil:
    return a.reduced <= b.reduced and (a.reduced < b.reduced or keys[a.position] < keys[b.position])


cdef class Listing(LeafSearch):
    cdef double[:, ::1] reduced
    cdef int64_t[:, ::1] found
    cdef const int64_t[::1] own, keys, ids
    cdef uint8_t[:, ::1] entries  # by thread
    cdef int32_t[:, ::1] codes

    cdef void search(self, Walk *walk, Radii *radii, Node leaf, int thread) noexcept nogil:
        cdef double widest = 0
        cdef int row
        cdef Lists lists
        lists.entries, lists.codes = <Entry *>&self.entries[thread, 0], &self.codes[thread, 0]
        lists.keys, lists.kept = &self.keys[0], self.found.shape[1] + 1
        lists.room = self.codes.shape[1] - LANES
        for row in range(leaf.size):
            lists.counts[row], widest = 0, max(widest, radii.radius[row])
        set_reach(walk, widest)
        check_wrap(walk)
        radii.collect, radii.collector = enlist, &lists
        walk.routines.walk_radii(COLLECT, &walk.packet, radii)
        for row in range(leaf.size):
            self.write(
                leaf.begin + row, in_order(&lists, row, radii.radius[row]), lists.counts[row]
            )

    cdef inline void write(
        self, Py_ssize_t query, const Entry *entries, Py_ssize_t count
    ) noexcept nogil:
        cdef double *reduced = &self.reduced[query, 0]
        cdef int64_t *found = &self.found[query, 0]
        cdef Py_ssize_t i, place = 0, k = self.found.shape[1]
        cdef Entry entry
        for i in range(count):
            entry = entries[i]
            if place < k and (entry.reduced or self.keys[entry.position] != self.own[query]):
                reduced[place], found[place] = entry.reduced + 0.0, self.ids[entry.position]
                place += 1
        for i in range(place, k):
            reduced[i], found[i] = INFINITY, -1


def lists(Tree tree, Tree queries, Py_ssize_t k, radii, own, keys, ids):
    """The distances to the k nearest points up to each query's radius, and their `ids`.

    Ties go to the lower of `keys`, and a point that has the query's `own` key is left out. After
    the last one come infinity and -1.
    """
    cdef Listing job = Listing()
    job.reduced = reduced = large_empty(len(queries) * k, np.float64).reshape(-1, k)
    job.found = found = large_empty(len(queries) * k, np.int64).reshape(-1, k)
    job.own, job.keys, job.ids = own, keys, ids
    room = k + 1 + 2 * LANES
    job.entries = np.empty((tree.threads, (LANES + 2) * room * sizeof(Entry)), np.uint8)
    job.codes = np.empty((tree.threads, room + LANES), np.int32)
    with np.errstate(over="ignore"):
        job.search_all(tree, queries, np.nextafter(radii, np.inf))
    return reduced, found
