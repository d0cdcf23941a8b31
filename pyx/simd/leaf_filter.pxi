# One leaf's points against several leaves at once, in two steps with no branch to mispredict: keep
# the points near the packet's box, then measure each against all 16 rows. Each step uses its masks
# in a loop of its own, since turns that end in a long chain overlap badly.
#
# Both run in float32, on coordinates taken from the middle of the box, which triples the lanes'
# yield. That moves a point near the box by at most 2^-24 of its distance from the middle, and a
# sum of d terms errs by at most (d + 3) * 2^-24 of itself; `focus` allows twice each. What falls
# between the bounds goes to `measure_lanes`, as does everything where float32 would not serve.
#
# A time is stretched to make its window the reach, and counts where it exceeds the distance. That
# rounds it three times, so its width counts twice. Its second axis, if any, is one more error.

cdef extern from "vectors.h" nogil:
    ctypedef int ints  # FLOATS of them
    enum: FLOAT_PARTS
    floats narrow(const double *values, double origin)
    void store_floats(float *values, floats lanes)
    ints splat_ints(int value)
    ints load_ints(const void *values)
    void store_ints(void *values, ints lanes)
    ints count_at_most(ints total, floats a, floats b)
    void compress(int32_t *items, int32_t first, uint32_t mask)  # AVX-512 only

cdef double ROUNDING = 2.0**-23

cdef struct Octet:
    int32_t bits[8]  # the positions of a byte's set bits
    int32_t count

cdef Octet[256] OCTETS
for byte in range(256):
    OCTETS[byte].bits = sorted(range(8), key=lambda bit: not byte >> bit & 1)
    OCTETS[byte].count = byte.bit_count()


cdef inline int append_bits(int32_t *items, int32_t first, uint32_t mask) noexcept nogil:
    """Writes `first` plus each set bit's position, and gives their number. Overruns up to 16."""
    cdef const Octet *octet
    cdef int half, part, count = 0
    if WIDTH == 8:
        compress(items, first, mask)
        return count_bits(mask)
    for half in range(2):
        octet = &OCTETS[mask >> 8 * half & 255]
        for part in range(8 // FLOATS):
            store_ints(
                items + count + part * FLOATS,
                load_ints(&octet.bits[part * FLOATS]) + splat_ints(first + 8 * half),
            )
        count += octet.count
    return count


cdef inline Py_ssize_t filtered_axes(Form form) noexcept nogil:
    return form.dims - (form.clocks == 2)


cdef inline bint is_time(Form form, Py_ssize_t axis) noexcept nogil:
    return form.clocks and axis == form.dims - form.clocks


cdef inline floats add_axis(Form form, Py_ssize_t axis, floats total, floats gap) noexcept nogil:
    if is_time(form, axis):
        return larger_floats(total, gap * gap if form.norm == EUCLIDEAN else magnitude(gap))
    return add_term(form.norm, total, gap)


cdef inline bint focus_batch(Form form, const Packet *packet) noexcept nogil:
    """Whether float32 will serve."""
    cdef Batch *batch = packet.batch
    cdef double low, high, origin, moved, summed, widths = 0
    cdef double reach = sqrt(packet.limit) if form.norm == EUCLIDEAN else packet.limit
    cdef double pace = reach / (form.window[0] + form.window[1]) if form.clocks else 1
    cdef floats offset
    cdef Py_ssize_t axis, part
    if packet.wraps or form.dims > QUICK_DIMS or not 1e-12 < reach < 1e12 or not 1e-6 < pace < 1e6:
        return False
    batch.pace = pace
    for axis in range(filtered_axes(form)):
        low, high = packet.lower[axis * packet.stride], packet.upper[axis * packet.stride]
        origin = <float>((low + high) / 2) if packet.tree.single else (low + high) / 2
        batch.origin[axis], batch.half_widths[axis] = origin, max(high - origin, origin - low)
        if is_time(form, axis):
            batch.half_widths[axis] *= pace
        widths += batch.half_widths[axis] * (1 + is_time(form, axis))
        for part in range(FLOAT_PARTS):
            offset = narrow(packet.lanes + axis * LANES + part * FLOATS, origin)
            if is_time(form, axis):
                offset = offset * splat_floats(batch.pace)
            store_floats(batch.rows + axis * LANES + part * FLOATS, offset)
    moved, summed = ROUNDING * (2 * widths + form.dims * reach), ROUNDING * (form.dims + 3)
    if form.clocks == 2:
        moved += packet.tree.grain * pace
    low, high = reach - moved, reach + moved
    batch.inner = (low * low if form.norm == EUCLIDEAN else low) * (1 - summed)
    batch.outer = (high * high if form.norm == EUCLIDEAN else high) * (1 + summed)
    return moved < reach / 8


cdef inline uint32_t near_box(
    Form form, Batch *batch, const real *points, Py_ssize_t size, int slot, uint32_t *enclosed
) noexcept nogil:
    """Copy a leaf to its slot. Which points may reach the box, and which surely reach all of it?"""
    cdef floats offset, half, nearest, farthest, zero = splat_floats(0)
    cdef Py_ssize_t axis, part
    cdef uint32_t near = 0, inside = 0
    for part in range(FLOAT_PARTS):
        nearest = farthest = zero
        for axis in range(filtered_axes(form)):
            if real is float:
                offset = load_floats(points + axis * size + part * FLOATS)
                offset = offset - splat_floats(batch.origin[axis])
            else:
                offset = narrow(points + axis * size + part * FLOATS, batch.origin[axis])
            if is_time(form, axis):
                offset = offset * splat_floats(batch.pace)
            store_floats(batch.points + axis * PLACES + slot * LANES + part * FLOATS, offset)
            offset, half = magnitude(offset), splat_floats(batch.half_widths[axis])
            nearest = add_axis(form, axis, nearest, larger_floats(offset - half, zero))
            if enclosed:
                farthest = add_axis(form, axis, farthest, offset + half)
        near |= floats_at_most(nearest, splat_floats(batch.outer)) << part * FLOATS
        if enclosed:
            inside |= floats_at_most(farthest, splat_floats(batch.inner)) << part * FLOATS
    if enclosed:
        enclosed[0] = inside
    return near


cdef inline floats from_rows(
    Form form, const Batch *batch, Py_ssize_t candidate, Py_ssize_t part
) noexcept nogil:
    cdef floats gap, total = splat_floats(0)
    cdef Py_ssize_t axis
    for axis in range(filtered_axes(form)):
        gap = load_floats(batch.rows + axis * LANES + part * FLOATS)
        gap = gap - splat_floats(batch.points[axis * PLACES + candidate])
        total = add_axis(form, axis, total, gap)
    return total


cdef inline uint32_t count_quickly(Form form, Packet *packet, const real *values) noexcept nogil:
    """Gives the rows in doubt, whose sums it leaves alone."""
    cdef Batch *batch = packet.batch
    cdef const int32_t *leaves = batch.leaves
    cdef const Node *nodes = packet.tree.nodes
    cdef const Node *leaf
    cdef const real *points
    cdef ints[4] sure, possible
    cdef int32_t[LANES] fewest, most
    cdef floats total, inner = splat_floats(batch.inner), outer = splat_floats(batch.outer)
    cdef uint32_t[SLOTS] near, enclosed, present
    cdef uint32_t doubtful = 0, finished = 0
    cdef int slot, part, row, i, candidates = 0, everyones = 0, size = batch.size
    for slot in range(size):
        leaf = nodes + leaves[slot]
        points, present[slot] = values + leaf.begin * form.dims, first_bits(leaf.size)
        near[slot] = near_box(form, batch, points, leaf.size, slot, &enclosed[slot])
    for slot in range(size):
        everyones += count_bits(enclosed[slot] & present[slot])
        near[slot] &= ~enclosed[slot] & present[slot]
        candidates += append_bits(batch.candidates + candidates, slot * LANES, near[slot])
    for part in range(FLOAT_PARTS):
        sure[part] = possible[part] = splat_ints(0)
    for i in range(candidates):
        for part in range(FLOAT_PARTS):
            total = from_rows(form, batch, batch.candidates[i], part)
            sure[part] = count_at_most(sure[part], total, inner)
            possible[part] = count_at_most(possible[part], total, outer)
    for part in range(FLOAT_PARTS):
        store_ints(&fewest[part * FLOATS], sure[part])
        store_ints(&most[part * FLOATS], possible[part])
    for row in range(LANES):
        doubtful |= (1u << row) & -<uint32_t>(fewest[row] != most[row])
        packet.sums[row] += (fewest[row] + everyones) & -<int32_t>(fewest[row] == most[row])
        finished |= (1u << row) & -<uint32_t>(packet.sums[row] >= packet.enough)
    packet.rows &= ~finished
    return doubtful & packet.rows


cdef inline int list_near(Form form, Packet *packet, const real *values) noexcept nogil:
    """The eligible points near the packet's box, as candidates and as positions."""
    cdef Batch *batch = packet.batch
    cdef const int32_t *leaves = batch.leaves
    cdef const Node *nodes = packet.tree.nodes
    cdef const Node *leaf
    cdef const real *points
    cdef uint32_t[SLOTS] near
    cdef int slot, count = 0, size = batch.size
    for slot in range(size if batch.quick else 0):
        leaf = nodes + leaves[slot]
        near[slot] = near_box(form, batch, values + leaf.begin * form.dims, leaf.size, slot, NULL)
    for slot in range(0 if batch.quick else size):
        leaf = nodes + leaves[slot]
        points = values + leaf.begin * form.dims
        near[slot] = measure_lanes(
            form, BOXES, points, points, leaf.size,
            packet.lower, packet.upper, packet.stride, packet.limit, NULL, 0,
        )
    for slot in range(size):
        leaf = nodes + leaves[slot]
        near[slot] &= batch.eligible[leaves[slot]] if batch.eligible else first_bits(leaf.size)
        append_bits(batch.positions + count, leaf.begin, near[slot])
        count += append_bits(batch.candidates + count, slot * LANES, near[slot])
    return count


cdef inline int list_pairs(Form form, Packet *packet, const real *values) noexcept nogil:
    cdef Batch *batch = packet.batch
    cdef const Node *leaf
    cdef const real *point
    cdef floats total, inner = splat_floats(batch.inner), outer = splat_floats(batch.outer)
    cdef uint16_t[PLACES] sure, possible
    cdef uint16_t within, maybe, doubts = 0, rows = packet.rows
    cdef int part, i, found = 0, candidates = list_near(form, packet, values)
    cdef bint quick = batch.quick
    for i in range(candidates if quick else 0):
        within = maybe = 0
        for part in range(FLOAT_PARTS):
            total = from_rows(form, batch, batch.candidates[i], part)
            within |= floats_at_most(total, inner) << part * FLOATS
            maybe |= floats_at_most(total, outer) << part * FLOATS
        sure[i], possible[i] = within, maybe
        doubts |= within ^ maybe
    for i in range(candidates if doubts & rows or not quick else 0):
        if not quick or (sure[i] ^ possible[i]) & rows:
            leaf = packet.tree.nodes + batch.leaves[batch.candidates[i] // LANES]
            point = values + leaf.begin * form.dims + batch.candidates[i] % LANES
            sure[i] = measure_lanes(
                form, POINTS, <const double *>packet.lanes, <const double *>packet.lanes, LANES,
                point, point, leaf.size, packet.limit, NULL, 0,
            )
    for i in range(candidates):
        batch.positions[found], batch.hits[found] = batch.positions[i], sure[i] & rows
        found += sure[i] & rows != 0
    return found


cdef inline int spread_leaves(
    Form form, Packet *packet, int32_t node, uint32_t rows
) noexcept nogil:
    cdef Batch *batch = packet.batch
    cdef int32_t first = packet.tree.nodes[node].child
    cdef uint32_t[LANES] near
    cdef uint32_t rest = rows, listed = 0
    cdef int row, length, longest = 0
    while rest:  # apart from the stores below, so that the children's boxes stay in registers
        row = pop_bit(&rest)
        near[row] = children_near(
            form, packet, node, packet.row_lower + row, packet.row_upper + row,
            packet.row_stride, NULL,
        )
        listed |= near[row]
    while rows:
        row = pop_bit(&rows)
        length = batch.lengths[row]
        length += append_bits(&batch.lists[row][length], first, near[row])
        batch.lengths[row], longest = length, max(longest, length)
    while listed and batch.fetching:
        prefetch_leaf(packet.tree, first + pop_bit(&listed))
    return longest
