# A walk in which each of up to 16 rows has a radius of its own, which shrinks as the row learns.
#
# It starts at the rows' own leaf and works outward, nearest child first. A child must be in the
# widest radius of the rows' box to be listed, and in some row's own radius to be entered. The whole
# walk is one function for each goal and form, so that the rows and radii stay in vectors.

cdef extern from "vectors.h" nogil:
    uint32_t differ(const int32_t *values, int32_t one)  # which of FLOATS values do

cdef enum:
    TOGETHER = 4  # points that pass through the table of smallest distances at once

cdef struct Trail:
    uint32_t rows  # that can still learn something
    double widest  # of their radii
    int32_t label  # that they share, or -2
    int waiting
    int32_t nodes[MOST_PENDING + LANES]
    int held
    double distances[(LANES + TOGETHER) * LANES]  # from the rows to the points that are held


cdef inline uint32_t under(const double *values, const double *limits) noexcept nogil:
    cdef uint32_t others = 0
    cdef Py_ssize_t at, part
    for part in range(PARTS):
        at = part * WIDTH
        others |= at_most(load(limits + at), load(values + at)) << at
    return others ^ first_bits(LANES)


cdef inline uint32_t under_one(const double *values, double limit) noexcept nogil:
    cdef uint32_t others = 0
    cdef Py_ssize_t part
    for part in range(PARTS):
        others |= at_most(splat(limit), load(values + part * WIDTH)) << part * WIDTH
    return others ^ first_bits(LANES)


cdef inline double just_under(double radius) noexcept nogil:
    """As a limit, it leaves out the ties, of which rounded points have many."""
    return radius * (1 - 2.0 ** -53)


cdef inline uint32_t unlike(const int32_t *labels, int32_t label) noexcept nogil:
    cdef uint32_t mask = 0
    cdef Py_ssize_t part
    for part in range(FLOAT_PARTS):
        mask |= differ(labels + part * FLOATS, label) << part * FLOATS
    return mask


cdef inline void raise_to(double *values, const double *floors, double floor) noexcept nogil:
    cdef Py_ssize_t at, part
    for part in range(PARTS):
        at = part * WIDTH
        store(values + at, larger(load(values + at), larger(load(floors + at), splat(floor))))


cdef inline void find_widest(Trail *trail, const Radii *radii) noexcept nogil:
    """Rows that are done have a radius of -1, or one that no longer matters."""
    cdef double[LANES] most
    cdef vector widest = load(radii.radius)
    cdef Py_ssize_t part
    for part in range(1, PARTS):
        widest = larger(widest, load(radii.radius + part * WIDTH))
    store(most, widest)
    trail.widest = most[0]
    for part in range(1, WIDTH):
        trail.widest = most[part] if most[part] > trail.widest else trail.widest


cdef inline void list_children(
    Goal goal, Form form, const Packet *packet, const Radii *radii, Trail *trail,
    const Node *node, uint32_t children, int pilot,
) noexcept nogil:
    """Nearest on top: to the row `pilot`, or to the rows' box if that is -1."""
    cdef const TreeView *tree = packet.tree
    cdef const double *lower = tree.lower + node.child
    cdef const double *upper = tree.upper + node.child
    cdef const double *row = packet.lanes + pilot
    cdef double[LANES] gaps
    cdef uint32_t rest, farther
    cdef int child
    children &= first_bits(node.children)
    if goal == CLIMB or goal == LIGHTEST:
        children &= under_one(radii.node_floors + node.child, trail.widest)
    if goal == LIGHTEST:
        children &= unlike(radii.node_labels + node.child, trail.label)
    children &= measure_lanes(
        form, BOXES, lower, upper, tree.stride, packet.lower, packet.upper, packet.stride,
        just_under(trail.widest), gaps, children,
    )
    if pilot >= 0 and children & (children - 1):
        measure_lanes(form, BOXES, lower, upper, tree.stride, row, row, LANES, 0, gaps, 0)
    rest = children
    while rest:
        child = pop_bit(&rest)
        farther = ~under_one(gaps, gaps[child]) & (rest | ~at_most_one(gaps, gaps[child]))
        trail.nodes[trail.waiting + count_bits(farther & children)] = node.child + child
    trail.waiting += count_bits(children)


cdef inline uint32_t at_most_one(const double *values, double limit) noexcept nogil:
    cdef vector[LANES] lanes
    cdef Py_ssize_t part
    for part in range(PARTS):
        lanes[part] = load(values + part * WIDTH)
    return lanes_within(lanes, limit)


cdef inline uint32_t rows_entering(
    Goal goal, Form form, const Packet *packet, const Radii *radii, const Trail *trail, int32_t node
) noexcept nogil:
    cdef const TreeView *tree = packet.tree
    cdef const double *lanes = packet.lanes
    cdef double[LANES] gaps
    cdef uint32_t rows = trail.rows
    measure_lanes(
        form, BOXES, lanes, lanes, LANES, tree.lower + node, tree.upper + node, tree.stride,
        trail.widest, gaps, rows,
    )
    if goal == CLIMB or goal == LIGHTEST:
        rows &= ~at_most_one(radii.radius, radii.node_floors[node])
    if goal == LIGHTEST:
        rows &= unlike(radii.label, radii.node_labels[node])
    return rows & under(gaps, radii.radius)


cdef inline void sink(Radii *radii, const double *distances) noexcept nogil:
    """Pass TOGETHER points through each row's ascending table, with no branch."""
    cdef vector[TOGETHER] passing
    cdef vector least, kept = splat(0)
    cdef double *table = radii.smallest
    cdef Py_ssize_t part, rank, i, k = radii.k
    for part in range(PARTS):
        for i in range(TOGETHER):
            passing[i] = load(distances + i * LANES + part * WIDTH)
        for rank in range(k):
            kept = load(table + rank * LANES + part * WIDTH)
            for i in range(TOGETHER):
                least = smaller(kept, passing[i])
                passing[i], kept = larger(kept, passing[i]), least
            store(table + rank * LANES + part * WIDTH, kept)
        store(radii.radius + part * WIDTH, kept)


cdef inline void keep_smallest(
    Form form, const Packet *packet, Radii *radii, Trail *trail,
    const real *points, Py_ssize_t size, uint32_t rows,
) noexcept nogil:
    cdef const double *lanes = packet.lanes
    cdef double *distances
    cdef uint32_t near = 0, present = first_bits(size)
    cdef int row, lane, held = trail.held
    if 2 * count_bits(rows) < size:  # the few rows are then the cheaper filter
        while rows:
            row = pop_bit(&rows)
            near |= measure_lanes(
                form, POINTS, points, points, size, lanes + row, lanes + row, LANES,
                just_under(radii.radius[row]), NULL, present,
            )
    else:
        near = measure_lanes(
            form, BOXES, points, points, size, packet.lower, packet.upper, packet.stride,
            just_under(trail.widest), NULL, present,
        )
    near &= present
    while near:
        lane, distances = pop_bit(&near), trail.distances + held * LANES
        measure_lanes(
            form, POINTS, lanes, lanes, LANES, points + lane, points + lane, size,
            trail.widest, distances, trail.rows,
        )
        held += under(distances, radii.radius) != 0
    if held >= TOGETHER:
        while held >= TOGETHER:
            held -= TOGETHER
            sink(radii, trail.distances + held * LANES)
        find_widest(trail, radii)
    trail.held = held


cdef inline void lighten(
    Radii *radii, Trail *trail, int row, int32_t begin, uint32_t found, const double *weights
) noexcept nogil:
    """Rows of one label share a radius: only the lightest edge of them all is wanted."""
    cdef int other, lane = pop_bit(&found)
    cdef uint32_t fellows = trail.rows & ~unlike(radii.label, radii.label[row])
    while found:
        other = pop_bit(&found)
        lane = other if weights[other] < weights[lane] else lane
    radii.target[row], radii.weight[row] = begin + lane, weights[lane]
    while fellows:
        other = pop_bit(&fellows)
        radii.radius[other] = min(radii.radius[other], weights[lane])
    trail.rows &= under(radii.floor, radii.radius)


cdef inline void scan_leaf(
    Goal goal, Form form, const Packet *packet, Radii *radii, Trail *trail,
    const real *values, int32_t node, uint32_t rows,
) noexcept nogil:
    cdef const Node *leaf = packet.tree.nodes + node
    cdef const real *points = values + leaf.begin * form.dims
    cdef const double *lanes = packet.lanes
    cdef double[LANES] reduced
    cdef uint32_t found, before = trail.rows
    cdef int row
    if goal == SMALLEST:
        keep_smallest(form, packet, radii, trail, points, leaf.size, rows)
        return
    while rows:
        row, found = pop_bit(&rows), first_bits(leaf.size)
        if goal == CLIMB:
            found &= ~(<uint32_t>(node == radii.start) << row)
        if goal == LIGHTEST:
            found &= unlike(radii.labels + leaf.begin, radii.label[row])
        measure_lanes(
            form, POINTS, points, points, leaf.size, lanes + row, lanes + row, LANES,
            radii.radius[row], reduced, found,
        )
        if goal != COLLECT:
            raise_to(reduced, radii.floors + leaf.begin, radii.floor[row])
        found &= under_one(reduced, radii.radius[row])
        if goal == CLIMB:
            radii.target[row] = leaf.begin + lowest_bit(found | 1u << LANES)
            trail.rows &= ~(<uint32_t>(found != 0) << row)
        elif found and goal == LIGHTEST:
            lighten(radii, trail, row, leaf.begin, found, reduced)
            before = 0
        elif found:
            radii.collect(radii, row, leaf.begin, found, reduced)
            before = 0
    if not before:
        find_widest(trail, radii)


cdef inline void walk_to(Goal goal, Form form, Packet *packet, Radii *radii) noexcept nogil:
    cdef const TreeView *tree = packet.tree
    cdef Trail trail
    cdef int32_t node, covered = radii.start
    cdef uint32_t rows
    cdef int i, pilot
    trail.rows, trail.nodes[0], trail.waiting, trail.held = packet.rows, covered, 1, 0
    if goal == LIGHTEST:
        trail.label = radii.label[lowest_bit(trail.rows)]
        if unlike(radii.label, trail.label) & trail.rows:
            trail.label = -2
    find_widest(&trail, radii)
    while trail.rows:
        if not trail.waiting:
            node = tree.nodes[covered].above
            if node < 0:
                break
            rows, pilot, covered = ~(1u << (covered - tree.nodes[node].child)), -1, node
        else:
            trail.waiting -= 1
            node = trail.nodes[trail.waiting]
            rows = rows_entering(goal, form, packet, radii, &trail, node)
            if not rows:
                continue
            if node < tree.leaves:
                if tree.single:
                    scan_leaf(goal, form, packet, radii, &trail, <float *>tree.values, node, rows)
                else:
                    scan_leaf(goal, form, packet, radii, &trail, <double *>tree.values, node, rows)
                continue
            rows, pilot = first_bits(LANES), lowest_bit(rows)
        list_children(goal, form, packet, radii, &trail, tree.nodes + node, rows, pilot)
    if goal == SMALLEST and trail.held:
        for i in range(trail.held * LANES, TOGETHER * LANES):
            trail.distances[i] = INFINITY
        sink(radii, trail.distances)
    packet.rows = trail.rows


cdef inline void walk_by_form(Goal goal, Packet *packet, Radii *radii) noexcept nogil:
    cdef const TreeView *tree = packet.tree
    cdef const double *periods = tree.periods if packet.wraps else NULL
    if periods or tree.norm != EUCLIDEAN:
        walk_to(goal, Form(tree.norm, tree.dims, periods, 0, NULL), packet, radii)
    elif tree.dims == 2:
        walk_to(goal, Form(EUCLIDEAN, 2, NULL, 0, NULL), packet, radii)
    elif tree.dims == 3:
        walk_to(goal, Form(EUCLIDEAN, 3, NULL, 0, NULL), packet, radii)
    else:
        walk_to(goal, Form(EUCLIDEAN, tree.dims, NULL, 0, NULL), packet, radii)


cdef void walk_radii(Goal goal, Packet *packet, Radii *radii) noexcept nogil:
    if goal == SMALLEST:
        walk_by_form(SMALLEST, packet, radii)
    elif goal == COLLECT:
        walk_by_form(COLLECT, packet, radii)
    elif goal == CLIMB:
        walk_by_form(CLIMB, packet, radii)
    else:
        walk_by_form(LIGHTEST, packet, radii)
