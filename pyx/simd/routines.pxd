# What the distance routines read and write. The routines themselves are in routines.pxi.

from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t

from mpi_cluster.kernels.base.types cimport prefetch

cdef extern from * nogil:
    int lowest_bit "__builtin_ctz"(uint32_t mask)

cdef enum:
    LANES = 16  # the most points in a leaf, and the most children of a node
    SLOTS = 16  # the most leaves in a batch
    PLACES = SLOTS * LANES + LANES  # for their points, with room for a whole vector's store
    LISTED = 14 * LANES  # the most leaves that wait in one list
    QUICK_DIMS = 16  # with more columns a batch is measured in float64 throughout
    MOST_PENDING = 32 * LANES  # nodes in a walk: each level at least halves the one below
    MOST_LINES = 24  # of a leaf that are prefetched: the processor follows a longer run itself

cdef enum:  # as Space.norm numbers them
    EUCLIDEAN, MANHATTAN, CHEBYSHEV

# A leaf or an inner node. Leaves come first, then each level above them; the root is last.
cdef struct Node:
    int32_t begin, size  # its points' positions in tree order
    int32_t child, children  # the first, and how many; a leaf has none
    int32_t above  # -1 for the root

cdef struct TreeView:
    Py_ssize_t dims
    int norm
    const double *periods  # per axis, or NULL
    int clocks  # how many of the last axes hold a time: 0, 1, or 2 that add up to it
    double window[2]  # the same for the greatest time between neighbours
    double grain  # the length of the second such axis
    bint single  # whether `values` are float32
    const void *values  # from begin * dims, each leaf's points column by column
    const double *lower  # node n's box on axis a is at a * stride + n
    const double *upper
    Py_ssize_t stride
    const Node *nodes
    int32_t leaves, root

# Room for measuring a packet against several leaves at once: see leaf_filter.pxi.
cdef struct Batch:
    float rows[QUICK_DIMS * LANES]  # less the origin, as in Packet.lanes
    float points[QUICK_DIMS * PLACES]  # the same, each leaf in its slot
    double origin[QUICK_DIMS]
    float half_widths[QUICK_DIMS]
    float pace  # the factor that makes a time window as long as the reach
    float inner, outer  # a float32 distance up to one is in reach, and past the other is not
    bint quick  # whether float32 will serve
    const int32_t *leaves
    int size
    const uint16_t *eligible  # by leaf, the points that `pairs` looks at; or NULL for all
    int32_t candidates[PLACES]  # slot * LANES + lane
    int32_t positions[PLACES]  # what `pairs` found: a point of the tree,
    uint16_t hits[PLACES]  # and the rows in its reach
    bint fetching  # whether `spread` should start to load the leaves that it lists
    int32_t lengths[LANES]  # what `spread` found for each row
    int32_t lists[LANES][LISTED + LANES]

# Up to LANES queries and their box, which go through a tree together. A "row" is one of these,
# and a set of rows, children or leaf points is a bit mask.
cdef struct Packet:
    const TreeView *tree
    double limit  # the greatest reduced distance that counts as in reach
    bint wraps  # whether anything may be in reach across a periodic edge
    double *lanes  # row r on axis a is at a * LANES + r
    const double *lower  # the box on axis a is at a * stride
    const double *upper
    Py_ssize_t stride
    const double *row_lower  # the same for each row: `lanes`, unless the rows are boxes themselves
    const double *row_upper
    Py_ssize_t row_stride
    uint32_t rows  # those that `sift` considers
    int64_t enough
    int64_t sums[LANES]
    uint32_t masks[LANES]
    double reduced[LANES]
    Batch *batch  # only for `spread`, `focus`, `count` and `pairs`

cdef enum Goal:  # of a walk in which each row has its own radius: see own_radii.pxi
    SMALLEST  # the k smallest distances
    COLLECT  # every point, handed to a function that may shrink the radius
    CLIMB  # any other point whose floor is within the radius too
    LIGHTEST  # of another label, the point with the least of max(distance, both floors)

cdef struct Radii:
    double radius[LANES]  # reduced; only what is nearer counts
    int32_t start  # the rows' own leaf, or else the root
    # For SMALLEST:
    double *smallest  # k by LANES, ascending
    int k
    # For COLLECT:
    void (*collect)(Radii *, int row, int32_t begin, uint32_t found, double *reduced) noexcept nogil
    void *collector
    # For CLIMB and LIGHTEST. The tree's arrays have LANES entries to spare.
    double floor[LANES]
    int32_t label[LANES]
    int32_t target[LANES]  # the position found; left alone if there is none
    double weight[LANES]  # of the edge to it
    const double *floors  # by position
    const double *node_floors  # the least below each node
    const int32_t *labels
    const int32_t *node_labels  # -1 where there are several

ctypedef uint32_t (*Routine)(Packet *packet, int32_t node, uint32_t mask) noexcept nogil

cdef struct Routines:
    # Of the masked children, those in reach of one of packet.rows: which is left in masks[child].
    Routine sift
    # Of the masked rows, those in reach of the node's box; and those that have all of it in reach.
    Routine touching
    Routine enclosing
    # Of the masked nodes from this one on, those whose box is in reach of all of itself.
    Routine tight
    # For each masked row, the leaf's points in reach go to masks[row]. Gives the rows with any.
    Routine tile
    # As `tile`, but adds their number to sums[row]. Gives the rows that now have `enough`.
    Routine tally
    # `reduced` gets the distance from the row numbered `mask` to each of the node's children or
    # the leaf's points. Gives those in reach.
    Routine measure
    # Appends to the masked rows' lists the node's children near each. Gives the longest list.
    Routine spread
    # Call before `count` or `pairs` whenever the packet's lanes or box have changed.
    void (*focus)(Packet *packet) noexcept nogil
    # As `tally`, for all of packet.rows and up to SLOTS leaves. Drops the rows that have enough.
    void (*count)(Packet *packet, const int32_t *leaves, int size) noexcept nogil
    # Lists the points of up to SLOTS leaves that are in reach of any row. Gives their number.
    int (*pairs)(Packet *packet, const int32_t *leaves, int size) noexcept nogil
    # Adds to each row's sum the number of hits on it.
    void (*count_hits)(int64_t *sums, const uint16_t *hits, int count) noexcept nogil
    # Lowers 16 rows' labels to those of the points that hit them: the first, without `positions`.
    void (*lower_labels)(
        uint32_t *lowest, const uint32_t *labels, const int32_t *positions, const uint16_t *hits,
        int count,
    ) noexcept nogil
    # A whole search for packet.rows.
    void (*walk_radii)(Goal goal, Packet *packet, Radii *radii) noexcept nogil


cdef inline uint32_t first_bits(int count) noexcept nogil:
    return (1u << count) - 1


cdef inline int pop_bit(uint32_t *mask) noexcept nogil:
    cdef int bit = lowest_bit(mask[0])
    mask[0] &= mask[0] - 1
    return bit


cdef inline void prefetch_leaf(const TreeView *tree, int32_t leaf) noexcept nogil:
    cdef Py_ssize_t line, row_size = tree.dims * (4 if tree.single else 8)
    cdef const char *points = <const char *>tree.values + tree.nodes[leaf].begin * row_size
    for line in range(min(row_size // 5 + 1, MOST_LINES)):
        prefetch(points + 64 * line)
