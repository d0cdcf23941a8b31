# A pass's plan for halving a box, and the digit that it gives each point. Part of sorting.pyx.

cdef struct Halving:
    int bits
    int clump_bits  # after this many, cells are no wider than eps
    bint by_exponent
    int axes  # that are halved at all
    Py_ssize_t axis[MOST_BITS]
    int halvings
    double origin[MOST_BITS]
    double scale[MOST_BITS]
    int table_at[MOST_BITS]
    uint16_t tables[BUCKETS + 2 * MOST_BITS]  # from an axis's cell to its bits of the digit


cdef inline uint64_t ordinal(double value) noexcept nogil:
    """Grows with the value, by one for each float64."""
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    return ~bits if bits >> 63 else bits | (<uint64_t>1 << 63)


cdef void fill_tables(Halving *plan, const int *halved) noexcept nogil:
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


cdef void find_digits(
    Halving *plan, const real *points, Py_ssize_t count, Py_ssize_t dims, uint16_t *digits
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
    if plan.by_exponent:
        x = points + plan.axis[0]
        for i in range(count):
            digits[i] = (ordinal(x[i * dims] + 0.0) - ordinal(plan.origin[0])) >> plan.halvings
        return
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


cdef void plan_by_exponent(Halving *plan, Py_ssize_t axis, double low, double high) noexcept nogil:
    """Equally many float64 values to a bucket. `halvings` is the bits that a digit leaves out."""
    cdef uint64_t span = ordinal(high + 0.0) - ordinal(low + 0.0)
    plan.bits, plan.by_exponent, plan.clump_bits = BIG_BITS, True, MOST_BITS + 1
    plan.axis[0], plan.origin[0], plan.halvings = axis, low + 0.0, 0
    while span >> plan.halvings >> BIG_BITS:
        plan.halvings += 1


cdef int slot_of(Halving *plan, Py_ssize_t axis, double low, double width) noexcept nogil:
    cdef int slot = 0
    while slot < plan.axes and plan.axis[slot] != axis:
        slot += 1
    if slot == plan.axes:
        plan.axis[slot], plan.origin[slot], plan.axes = axis, low, slot + 1
        plan.scale[slot] = (1 - 1e-9) / width  # keeps the top in the last cell
    return slot


cdef void make_plan(
    Halving *plan, Range span, const double *lower, const double *upper, double *widths,
    Py_ssize_t dims, int norm, double limit, double too_wide,
) noexcept nogil:
    """Halve the widest axis again and again, unless it is `too_wide` for that to get far.

    No bits means that the points coincide.
    """
    cdef Py_ssize_t axis, widest, count = span.end - span.begin
    cdef int slot, most = BIG_BITS if count > SMALL else MOST_BITS
    cdef int[MOST_BITS] halved
    cdef double diameter
    for axis in range(dims):
        widths[axis] = upper[axis] - lower[axis]
    plan.bits, plan.axes, plan.clump_bits, plan.by_exponent = 0, 0, MOST_BITS + 1, False
    while True:
        widest, diameter = 0, 0
        for axis in range(dims):
            widest = axis if widths[axis] > widths[widest] else widest
            diameter += widths[axis] * (widths[axis] if norm == EUCLIDEAN else 1)
        if (widths[widest] if norm == CHEBYSHEV else diameter) <= limit:
            plan.clump_bits = min(plan.clump_bits, plan.bits)
        if plan.bits == most or count >> plan.bits < 3 or widths[widest] == 0:
            break
        if not 1e-290 < widths[widest] < too_wide:
            if plan.bits:
                break
            plan_by_exponent(plan, widest, lower[widest], upper[widest])
            return
        slot = halved[plan.bits] = slot_of(plan, widest, lower[widest], widths[widest])
        plan.scale[slot] *= 2
        widths[widest] /= 2
        plan.bits += 1
    fill_tables(plan, halved)
