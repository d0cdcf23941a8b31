# A pass's plan for dividing a box, and the digit that it gives each point. Part of sorting.pyx.

cdef struct Division:
    int bits
    int clump_bits  # after this many, buckets are no wider than eps
    # To part the bulk from the tails:
    const void *centre  # one of the points; NULL if the box is halved instead
    double radius  # of the bulk, along any axis
    int shell_bits, shell_shift
    # To halve the box:
    int axes  # that are halved at all
    Py_ssize_t axis[MOST_BITS]
    double origin[MOST_BITS]
    double scale[MOST_BITS]
    int table_at[MOST_BITS]
    uint16_t tables[BUCKETS + 2 * MOST_BITS]  # from an axis's cell to its bits of the digit


cdef inline uint64_t ordinal(double length) noexcept nogil:
    """Grows by one for each float64 from 0 up, so about as the logarithm does."""
    cdef uint64_t bits
    memcpy(&bits, &length, 8)
    return bits


cdef inline double greatest_gap(
    const real *point, const real *other, Py_ssize_t dims, Py_ssize_t *side
) noexcept nogil:
    """Along any axis. `side` gets twice that axis, and 1 more if `point` is the higher.

    A gap downwards counts double, so `other` lies a third of the way along the cube of a given gap.
    No halving of that cube passes near it, where heavy tails have their densest planes.
    """
    cdef Py_ssize_t axis, best = 0
    cdef double gap, greatest = 0
    for axis in range(dims):
        gap = <double>point[axis] - other[axis]
        gap = max(gap, -2 * gap)
        best, greatest = axis if gap > greatest else best, max(greatest, gap)
    side[0] = 2 * best + (point[best] > other[best])
    return greatest


cdef void fill_tables(Division *plan, const int *halved) noexcept nogil:
    """`halved` lists the plan's axes in the order that they are halved."""
    cdef int slot, bit, cell, filled, used = 0
    cdef uint16_t *table
    for slot in range(plan.axes):
        plan.table_at[slot], table, filled = used, plan.tables + used, 1
        table[0] = 0
        for bit in range(plan.bits):
            if halved[plan.bits - 1 - bit] == slot:
                for cell in range(filled):
                    table[filled + cell] = table[cell] | (1 << bit)
                filled *= 2
        used += filled


cdef void halving_digits(
    Division *plan, const real *points, Py_ssize_t count, Py_ssize_t dims, uint16_t *digits
) noexcept nogil:
    cdef Py_ssize_t i
    cdef int slot
    cdef const real *x
    cdef const real *y
    cdef const real *z
    cdef const uint16_t *xs
    cdef const uint16_t *ys
    cdef const uint16_t *zs
    cdef double x0, y0, z0, sx, sy, sz
    for slot in range(0, plan.axes, 3):  # three axes at a time stay in registers
        x, xs = points + plan.axis[slot], &plan.tables[plan.table_at[slot]]
        x0, sx = plan.origin[slot], plan.scale[slot]
        y, ys, y0, sy = x, xs, x0, sx
        if slot + 1 < plan.axes:
            y, ys = points + plan.axis[slot + 1], &plan.tables[plan.table_at[slot + 1]]
            y0, sy = plan.origin[slot + 1], plan.scale[slot + 1]
        if slot + 2 < plan.axes:
            z, zs = points + plan.axis[slot + 2], &plan.tables[plan.table_at[slot + 2]]
            z0, sz = plan.origin[slot + 2], plan.scale[slot + 2]
            for i in range(count):
                digits[i] = (
                    (digits[i] if slot else 0) | xs[<Py_ssize_t>((x[i * dims] - x0) * sx)]
                    | ys[<Py_ssize_t>((y[i * dims] - y0) * sy)]
                    | zs[<Py_ssize_t>((z[i * dims] - z0) * sz)]
                )
        else:
            for i in range(count):
                digits[i] = (
                    (digits[i] if slot else 0) | xs[<Py_ssize_t>((x[i * dims] - x0) * sx)]
                    | ys[<Py_ssize_t>((y[i * dims] - y0) * sy)]
                )


cdef void tail_digits(
    const Division *plan, const real *points, Py_ssize_t count, Py_ssize_t dims, uint16_t *digits
) noexcept nogil:
    """0 for the bulk. For the others, the side that they lie farthest out on, and how far."""
    cdef Py_ssize_t i, side, sides = (1 << (plan.bits - plan.shell_bits)) - 1
    cdef uint64_t shell
    cdef double gap
    for i in range(count):
        gap = greatest_gap(points + i * dims, <const real *>plan.centre, dims, &side)
        digits[i] = 0
        if gap > plan.radius:
            shell = (ordinal(gap) - ordinal(plan.radius)) >> plan.shell_shift
            digits[i] = (1 + side % sides) << plan.shell_bits | shell


cdef inline void find_digits(
    Division *plan, const real *points, Py_ssize_t count, Py_ssize_t dims, uint16_t *digits
) noexcept nogil:
    if plan.centre:
        tail_digits(plan, points, count, dims, digits)
    else:
        halving_digits(plan, points, count, dims, digits)


cdef double find_bulk(
    const real *points, Py_ssize_t count, Py_ssize_t dims, const void **centre
) noexcept nogil:
    """The radius of the least cube round one point of a sample that holds most of the sample."""
    cdef double[SAMPLE] gaps
    cdef double gap, radius = INFINITY
    cdef Py_ssize_t i, j, place, side, step = count // SAMPLE * dims
    centre[0] = points
    for i in range(SAMPLE):
        for j in range(SAMPLE):
            gap, place = greatest_gap(points + i * step, points + j * step, dims, &side), j
            while place and gaps[place - 1] > gap:
                gaps[place], place = gaps[place - 1], place - 1
            gaps[place] = gap
        if gaps[SAMPLE // 2] < radius:
            radius, centre[0] = gaps[SAMPLE // 2], points + i * step
    return radius


cdef void plan_tails(Division *plan, double radius, double width, Py_ssize_t dims) noexcept nogil:
    """The bulk keeps its centre and loses an end of the box, so this always divides the points."""
    plan.bits, plan.clump_bits = BIG_BITS, MOST_BITS + 1
    plan.radius = min(radius, min(width, DBL_MAX) / 4)
    plan.shell_bits, plan.shell_shift = BIG_BITS, 0
    while plan.shell_bits and 1 << (BIG_BITS - plan.shell_bits) <= 2 * dims:
        plan.shell_bits -= 1
    while (ordinal(2 * width) - ordinal(plan.radius)) >> plan.shell_shift >> plan.shell_bits:
        plan.shell_shift += 1


cdef int slot_of(Division *plan, Py_ssize_t axis, double low, double width) noexcept nogil:
    cdef int slot = 0
    while slot < plan.axes and plan.axis[slot] != axis:
        slot += 1
    if slot == plan.axes:
        plan.axis[slot], plan.origin[slot], plan.axes = axis, low, slot + 1
        plan.scale[slot] = (1 - 1e-9) / width  # keeps the top in the last cell
    return slot


cdef void plan_halving(
    Division *plan, Py_ssize_t count, const double *lower, double *widths, Py_ssize_t dims,
    int norm, double limit,
) noexcept nogil:
    """Halve the widest axis again and again. No bits means that the points coincide."""
    cdef Py_ssize_t axis, widest
    cdef int slot, most = BIG_BITS if count > SMALL else MOST_BITS
    cdef int[MOST_BITS] halved
    cdef double diameter
    plan.bits, plan.axes, plan.clump_bits, plan.centre = 0, 0, MOST_BITS + 1, NULL
    while True:
        widest, diameter = 0, 0
        for axis in range(dims):
            widest = axis if widths[axis] > widths[widest] else widest
            diameter += widths[axis] * (widths[axis] if norm == EUCLIDEAN else 1)
        if (widths[widest] if norm == CHEBYSHEV else diameter) <= limit:
            plan.clump_bits = min(plan.clump_bits, plan.bits)
        if plan.bits == most or count >> plan.bits < 3 or widths[widest] < NARROWEST:
            break
        slot = halved[plan.bits] = slot_of(plan, widest, lower[widest], widths[widest])
        plan.scale[slot] *= 2
        widths[widest] /= 2
        plan.bits += 1
    fill_tables(plan, halved)
