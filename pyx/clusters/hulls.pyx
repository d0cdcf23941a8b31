"""The convex hull of each run of points, and its smallest rectangle.

Which way three points turn is decided exactly, so the hull of several parts' hulls is the hull of
the whole, corner for corner. Points inside the polygon of eight extremes are dropped first (Akl and
Toussaint), the rest go through Andrew's monotone chain, and rotating calipers find the rectangle.
"""

from libc.math cimport INFINITY, M_PI, atan2, fabs, fma, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free, malloc, qsort

from mpi_cluster.kernels.base.rows cimport RowJob
from mpi_cluster.kernels.base.types cimport real

import numpy as np

cdef enum:
    FEW = 24  # points, which are quicker to sort than to sift
    ON_STACK = 512  # points; a longer run allocates its room

cdef double ROUNDING = 4e-16  # of a determinant, beside its terms (Shewchuk)
cdef double SAME_AREA = 1 + 1e-12  # areas within this ratio differ only by rounding

cdef struct Point:
    double x, y
    int32_t row

cdef struct Vector:
    double x, y

cdef struct Measures:
    double area, length, width, heading


cdef int grow(double *parts, int count, double term) noexcept nogil:
    """Add exactly to a sum that is kept as ascending parts which do not overlap."""
    cdef double total, share, error
    cdef int i, kept = 0
    for i in range(count):
        total = term + parts[i]
        share = total - term
        error, term = (term - (total - share)) + (parts[i] - share), total
        parts[kept] = error
        kept += error != 0
    parts[kept] = term
    return kept + (term != 0)


cdef bint exactly_left(const Point *a, const Point *b, const Point *c) noexcept nogil:
    cdef double[6] first = [a.x, -a.y, b.x, -b.y, c.x, -c.y]
    cdef double[6] second = [b.y, b.x, c.y, c.x, a.y, a.x]
    cdef double[13] parts
    cdef double product
    cdef int i, count = 0
    for i in range(6):
        product = first[i] * second[i]
        count = grow(parts, grow(parts, count, fma(first[i], second[i], -product)), product)
    return count > 0 and parts[count - 1] > 0


cdef inline bint turns_left(const Point *a, const Point *b, const Point *c) noexcept nogil:
    cdef double left = (b.x - a.x) * (c.y - a.y), right = (b.y - a.y) * (c.x - a.x)
    if fabs(left - right) >= ROUNDING * (fabs(left) + fabs(right)):
        return left > right
    return exactly_left(a, b, c)


cdef inline bint precedes(const Point *a, const Point *b) noexcept nogil:
    return (a.x < b.x) | ((a.x == b.x) & (a.y < b.y))


cdef int compare(const void *a, const void *b) noexcept nogil:
    cdef const Point *first = <const Point *>a
    cdef const Point *second = <const Point *>b
    return precedes(second, first) - precedes(first, second)


cdef inline Point point_at(const real *points, Py_ssize_t dims, Py_ssize_t row) noexcept nogil:
    return Point(points[row * dims] + 0.0, points[row * dims + 1] + 0.0, row)  # no negative zero


cdef Py_ssize_t sift(
    const real *points, Py_ssize_t dims, Py_ssize_t start, Py_ssize_t stop, Point *kept
) noexcept nogil:
    """Keep the points that may be corners, and give their number."""
    cdef Point[9] ring  # the extremes, anticlockwise from the east
    cdef double[8] most, along
    cdef Py_ssize_t row, i, edges = 0, count = 0
    cdef Point p
    for i in range(8):
        most[i], ring[i] = -INFINITY, point_at(points, dims, start)
    for row in range(start, stop):
        p = point_at(points, dims, row)
        along = [p.x, p.x + p.y, p.y, p.y - p.x, -p.x, -p.x - p.y, -p.y, p.x - p.y]
        for i in range(8):
            if along[i] > most[i]:
                most[i], ring[i] = along[i], p
    cdef double east = min(ring[1].x, ring[7].x), west = max(ring[3].x, ring[5].x)
    cdef double north = min(ring[1].y, ring[3].y), south = max(ring[5].y, ring[7].y)
    ring[8] = ring[0]
    for i in range(1, 9):
        if ring[i].row != ring[edges].row:
            edges += 1
            ring[edges] = ring[i]
    if not edges:
        kept[0] = ring[0]
        return 1
    for row in range(start, stop):
        p = point_at(points, dims, row)
        if not (west < p.x) & (p.x < east) & (south < p.y) & (p.y < north):
            for i in range(edges):
                if not turns_left(ring + i, ring + i + 1, &p):
                    kept[count] = p
                    count += 1
                    break
    return count


cdef void sort(Point *points, Py_ssize_t count, Point *spare) noexcept nogil:
    cdef Py_ssize_t i, j, place
    if count > FEW:
        qsort(points, count, sizeof(Point), compare)
        return
    for i in range(count):  # by counting, which has no branch to mispredict
        place = 0
        for j in range(i):
            place += not precedes(points + i, points + j)
        for j in range(i + 1, count):
            place += precedes(points + j, points + i)
        spare[place] = points[i]
    for i in range(count):
        points[i] = spare[i]


cdef Py_ssize_t chain(const Point *points, Py_ssize_t count, Point *hull) noexcept nogil:
    """From sorted points, the corners anticlockwise and then the first again; their number."""
    cdef Py_ssize_t i, lower, size = 0
    if not precedes(points, points + count - 1):
        hull[0] = hull[1] = points[0]
        return 1
    for i in range(count):
        while size > 1 and not turns_left(hull + size - 2, hull + size - 1, points + i):
            size -= 1
        hull[size] = points[i]
        size += 1
    lower = size
    for i in range(count - 2, -1, -1):
        while size > lower and not turns_left(hull + size - 2, hull + size - 1, points + i):
            size -= 1
        hull[size] = points[i]
        size += 1
    return size - 1


cdef inline double along(const Point *a, const Point *b, Vector direction) noexcept nogil:
    return (b.x - a.x) * direction.x + (b.y - a.y) * direction.y


cdef inline Py_ssize_t farthest(
    const Point *hull, Py_ssize_t size, Py_ssize_t corner, Vector direction
) noexcept nogil:
    """Go on from a corner while the edges lead in a direction."""
    for _ in range(size):
        if along(hull + corner, hull + corner + 1, direction) <= 0:
            break
        corner = corner + 1 if corner + 1 < size else 0
    return corner


cdef Measures measure(const Point *hull, Py_ssize_t size, Vector scale) noexcept nogil:
    """Of rectangles with the same area, as an acute triangle has three, it takes the narrowest.

    Only differences are scaled: rounding the corners could bend a very short edge inwards.
    """
    cdef Measures found = Measures(0, 0, 0, 0)
    cdef Py_ssize_t i, ahead = 0, across = 0, behind = 0
    cdef double square, length, width, area, narrow, least = INFINITY, narrowest = INFINITY
    cdef Vector edge, forward, inward, long_side = Vector(1, 0)
    for i in range(size if size > 1 else 0):
        edge = Vector((hull[i + 1].x - hull[i].x) * scale.x, (hull[i + 1].y - hull[i].y) * scale.y)
        forward = Vector(edge.x * scale.x, edge.y * scale.y)
        inward = Vector(-edge.y * scale.x, edge.x * scale.y)
        found.area += along(hull + i, hull, inward) / 2
        ahead = farthest(hull, size, ahead, forward)
        across = farthest(hull, size, across if i else ahead, inward)
        if i == 0:  # past an edge at right angles, which leads neither way
            behind = ahead + (along(hull + ahead, hull + ahead + 1, forward) == 0)
            behind %= size
        behind = farthest(hull, size, behind, Vector(-forward.x, -forward.y))
        length = along(hull + behind, hull + ahead, forward)
        width = max(along(hull + i, hull + across, inward), 0) if size > 2 else 0
        if length < width:
            length, width, edge = width, length, Vector(-edge.y, edge.x)
        square = edge.x * edge.x + edge.y * edge.y
        area, narrow = length * (width / square), width * (width / square)
        if area * SAME_AREA < least or (area <= least * SAME_AREA and narrow < narrowest):
            least, narrowest, long_side = area, narrow, edge
            found.length, found.width = length, width
    length = sqrt(long_side.x * long_side.x + long_side.y * long_side.y)
    found.length, found.width = found.length / length, found.width / length
    found.area = max(found.area, 0) if size > 2 else 0
    found.heading = atan2(long_side.y, long_side.x) * (180 / M_PI)
    found.heading += 180 * (found.heading < 0)
    found.heading = found.heading if found.heading < 180 else 0
    return found


cdef class Hulls(RowJob):
    cdef const int64_t[::1] starts
    cdef int32_t[::1] corners, counts
    cdef double[:, ::1] measures
    cdef Vector scale
    cdef bint exhausted  # of memory

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Point[3 * ON_STACK] stack
        cdef Point *room
        cdef Py_ssize_t run, size
        for run in range(start, stop):
            size = self.starts[run + 1] - self.starts[run]
            room = &stack[0] if size <= ON_STACK else <Point *>malloc(3 * size * sizeof(Point))
            if room == NULL:
                self.exhausted = True
            elif size:
                self.enclose(run, room)
            if size > ON_STACK:
                free(room)

    cdef void enclose(self, Py_ssize_t run, Point *points) noexcept nogil:
        cdef Py_ssize_t i, start = self.starts[run], stop = self.starts[run + 1]
        cdef Py_ssize_t count = stop - start, dims = self.columns
        if count <= FEW:
            for i in range(count):
                if self.floats:
                    points[i] = point_at(self.floats, dims, start + i)
                else:
                    points[i] = point_at(self.doubles, dims, start + i)
        elif self.floats:
            count = sift(self.floats, dims, start, stop, points)
        else:
            count = sift(self.doubles, dims, start, stop, points)
        cdef Point *hull = points + count
        sort(points, count, hull)
        count = self.counts[run] = chain(points, count, hull)
        for i in range(count):
            self.corners[start + i] = hull[i].row
        (<Measures *>&self.measures[run, 0])[0] = measure(hull, count, self.scale)


def hulls(points, starts, scale, int threads):
    """Of the first two columns: the corners' rows, from each run's start; their numbers; and each
    hull's area, length, width and heading, with the columns multiplied by a positive `scale`."""
    cdef Hulls job = Hulls()
    cdef Py_ssize_t runs = len(starts) - 1
    corners, counts = np.empty(len(points), np.int32), np.zeros(runs, np.int32)
    measures = np.zeros((runs, 4))
    job.read(points)
    job.starts, job.corners, job.counts, job.measures = starts, corners, counts, measures
    job.scale.x, job.scale.y = scale
    job.run(runs, runs // 1024 + 1, threads)
    if job.exhausted:
        raise MemoryError
    return corners, counts, measures
