"""All pairs in reach between a rank's own points, the *hosts*, and either themselves or guests.

A task is a few tiles of hosts, which it turns into panels. The other tiles pass by, those of the
same cell first. Margins rule out whole tiles and then single points, as bounds.pxd has it. The
rest are shifted to the hosts' centre and screened, 32 at a time. A pass gets what may be in reach.
Where a panel's ball lies within a point's reach, none of those pairs is measured.

Points are numbered by position: the hosts from 0, and guests after them. Each has a reach, which
may shrink, and perhaps a *tag*. Two points with the same tag have no use for each other, and must
have the same ever after.
Any thread may write reaches and what it knows of a tile without atomics, since a stale value only
costs pairs that need not have been measured.
"""

from mpi_cluster.kernels.simd.panel_filter cimport FAR, Meeting
from mpi_cluster.kernels.simd.routines cimport pop_bit
from mpi_cluster.kernels.wide.bounds cimport (
    at_least, at_most, distance_of, is_flat, margin_of_ball, margin_slope, least_margin
)
from mpi_cluster.kernels.wide.float32_space cimport NO_REACH, Float32Space

import numpy as np

cdef enum:
    TOGETHER = 4  # tiles in a task: they all meet another while it is in cache


cdef inline uint32_t lowest_bits(int count) noexcept nogil:
    return 0xFFFFFFFFu >> (PANEL - min(count, PANEL))


cdef inline bint same(int32_t tag, int32_t other) noexcept nogil:
    return (tag == other) & (tag != NO_TAG)


cdef class PairScan(DeskJob):
    def __init__(self, Float32Space space32, hosts, Py_ssize_t room, int threads):
        """With room for so many guests at a time. Every reach starts as NO_REACH."""
        self.prepare(space32, threads * TOGETHER)
        self.threads = threads
        self.hosts, self.size, self.room = TileView(hosts), len(hosts.rows), room
        self.reaches = self.reach = np.full(self.size + room + PANEL, NO_REACH, np.float32)
        self.slacks = np.pad(hosts.slacks, (0, room + PANEL))

    def wanted(self, const float[:, ::1] margins, const int32_t[::1] cells, const float[::1] reach):
        """Which of some tiles, with these greatest reaches, may have a pair with a host."""
        cdef uint8_t[::1] wanted = np.zeros(cells.shape[0], np.uint8)
        cdef const float[::1] own = self.hosts.tiles.greatest(self.reach[:self.size])
        cdef Py_ssize_t tile, other
        cdef float gap
        for other in range(cells.shape[0]):
            for tile in range(self.hosts.count):
                gap = margins[other, self.hosts.cells[tile]]
                gap += self.hosts.margins[tile, cells[other]]
                if not max(gap, 0) > max(own[tile], reach[other]):
                    wanted[other] = True
                    break
        return np.asarray(wanted).view(np.bool_)

    def meet(self, guests=None, parities=None):
        """Without guests, each pair of hosts once. A tile with a parity meets every other tile."""
        self.guests = self.hosts if guests is None else TileView(guests)
        self.first_guest, self.parities = 0 if guests is None else self.size, parities
        tiles = self.guests.tiles
        present = slice(self.first_guest, self.first_guest + len(tiles.rows))
        np.asarray(self.slacks)[present] = tiles.slacks
        self.tile_lengths, self.tile_slacks = map(tiles.greatest, (tiles.lengths, tiles.slacks))
        self.alike = np.zeros(self.guests.count, np.uint8)
        for self.at_home in (True, False):
            self.tile_reaches = tiles.greatest(self.reach[present])
            step = 1 if self.at_home else min(TOGETHER, 1 + self.hosts.count // (8 * self.threads))
            self.run(self.hosts.count if self.guests.count else 0, step, self.threads)

    cdef int32_t tag_of(self, int32_t point) noexcept nogil:
        """It may also lower the point's reach."""
        return NO_TAG

    cdef void consume(self, Turn *turn, int32_t first, uint32_t rows) noexcept nogil:
        """The meeting's masked rows may have pairs with the hosts from `first` on."""

    cdef double exact(self, int32_t a, int32_t b, Desk *desk) noexcept nogil:
        cdef int32_t host = min(a, b), guest = max(a, b) - self.first_guest
        self.filter.read(self.shape, &self.hosts.source, self.hosts.rows[host], desk.point)
        self.filter.read(self.shape, &self.guests.source, self.guests.rows[guest], desk.other)
        return self.filter.exact(self.shape, desk.point, desk.other)

    cdef void summarise(self, Summary *points) noexcept nogil:
        """Bring the tag and the reach up to date."""
        cdef int32_t point, tag = self.tag_of(points.first)
        cdef float reach = NO_REACH
        if points.tag == NO_TAG:
            for point in range(points.first + 1, points.first + points.size):
                if tag == NO_TAG or self.tag_of(point) != tag:
                    tag = NO_TAG
                    break
        for point in range(points.first, points.first + points.size):
            reach = max(reach, self.reaches[point])
        points.tag, points.reach = tag, reach

    cdef void refresh(self, Turn *turn) noexcept nogil:
        """The tile's summary, from its panels'."""
        cdef int panel
        turn.tile.tag, turn.tile.reach = turn.panels[0].tag, NO_REACH
        for panel in range(turn.panel_count):
            turn.tile.reach = max(turn.tile.reach, turn.panels[panel].reach)
            if turn.panels[panel].tag != turn.tile.tag:
                turn.tile.tag = NO_TAG

    cdef void flush(self, Turn *turn) noexcept nogil:
        cdef Meeting *meeting = &turn.desk.meeting
        cdef Summary *panel
        cdef uint32_t rows, rest, whole
        cdef int index, row
        cdef float gap
        cdef float[PANEL] radii, spare  # the least distance to the centre; the reach beyond it
        if not turn.packed:
            self.pack(&self.hosts.residuals[turn.tile.first, 0], turn.tile.size, turn.desk.panels)
            turn.packed = True
        for row in range(turn.waiting):
            radii[row] = distance_of(self.shape, turn.totals[row])
            spare[row] = NO_REACH if self.needs_sums else meeting.reach[row]
            spare[row] = at_least(self.shape, min(spare[row], FAR), 0)
            spare[row] -= at_most(self.shape, radii[row], meeting.slack[row])
            radii[row] = at_least(self.shape, radii[row], meeting.slack[row])
        for index in range(turn.panel_count):
            panel, rows, whole = &turn.panels[index], 0, 0
            if panel.tag != NO_TAG:
                panel.tag = self.tag_of(panel.first)
            for row in range(turn.waiting):
                gap = max(turn.gaps[row], radii[row] - panel.length)
                rows |= <uint32_t>(
                    (gap <= max(meeting.reach[row], panel.reach))
                    & (turn.points[row] > panel.first or turn.points[row] < turn.tile.first)
                    & (not same(turn.tags[row], panel.tag))
                ) << row
                whole |= <uint32_t>(panel.length <= spare[row]) << row
            if not rows:
                continue
            meeting.lanes, meeting.lane_reach = panel.size, &self.reaches[panel.first]
            meeting.lane_slack = &self.slacks[panel.first]
            whole = rest = whole & rows
            while rest:
                row = pop_bit(&rest)
                meeting.possible[row] = meeting.sure[row] = lowest_bits(PANEL)
            rows = rest = whole | self.filter.screen(
                self.shape, meeting, turn.desk.panels + index * PANEL * self.shape.width,
                rows & ~whole,
            )
            if not rows:
                continue
            while rest:
                row = pop_bit(&rest)
                meeting.possible[row] &= lowest_bits(panel.size)
                if turn.points[row] > panel.first:  # in its own panel, only the lanes before it
                    meeting.possible[row] &= lowest_bits(turn.points[row] - panel.first)
            self.consume(turn, panel.first, rows)
            self.summarise(panel)
            while rows:
                row = pop_bit(&rows)
                turn.tags[row] = self.tag_of(turn.points[row])
                meeting.reach[row] = self.reaches[turn.points[row]]
        turn.waiting = 0
        self.refresh(turn)

    cdef void admit(self, Turn *turn, Py_ssize_t tile, Py_ssize_t other) noexcept nogil:
        """Let those points of another tile wait that the bounds do not rule out."""
        cdef Meeting *meeting = &turn.desk.meeting
        cdef int32_t cell = self.hosts.cells[tile], other_cell = self.guests.cells[other]
        cdef int32_t at, point, tag, common, begin = self.guests.starts[other]
        cdef float margin = self.hosts.margins[tile, other_cell]
        cdef float least = max(margin + self.guests.margins[other, cell], 0)
        cdef float gap, reach, total, length, slack, widest = NO_REACH
        cdef float apart = 0, base = 0, slope = -1  # until a point needs them
        cdef bint flat = is_flat(self.shape)
        cdef int waiting
        if least > max(self.tile_reaches[other], turn.tile.reach):
            return
        common = self.tag_of(self.first_guest + begin)
        if self.alike[other] and same(common, turn.tile.tag):
            return
        for at in range(begin, self.guests.starts[other + 1]):
            point, waiting = self.first_guest + at, turn.waiting
            tag = self.tag_of(point)
            common, reach = common if tag == common else NO_TAG, self.reaches[point]
            widest = max(widest, reach)
            if same(tag, turn.tile.tag) or least > max(reach, turn.tile.reach):
                continue
            if slope < 0:
                apart = distance_of(self.shape, self.shift_between(
                    &self.hosts.centres[other_cell, 0], &self.hosts.centres[cell, 0],
                    turn.desk.shift,
                ))
                slope = margin_slope(self.shape, apart)
                base = margin + least_margin(
                    self.shape, 0, apart, self.tile_lengths[other], self.tile_slacks[other]
                )
            length, slack = self.guests.lengths[at], self.slacks[point]
            gap = margin + margin_of_ball(self.shape, apart, length, slack)
            if gap > max(reach, turn.tile.reach):
                continue
            total = self.filter.shifted(
                self.shape, &self.guests.residuals[at, 0], turn.desk.shift,
                meeting.rows + waiting * self.shape.width,
            )
            gap = total - length * length if flat else distance_of(self.shape, total) - length
            gap = base + slope * gap
            gap = gap if gap > least else least  # also if it is not a number
            turn.points[waiting], turn.tags[waiting] = point, tag
            turn.gaps[waiting], turn.totals[waiting] = gap, total
            meeting.reach[waiting], meeting.slack[waiting] = reach, slack
            turn.waiting += gap <= max(reach, turn.tile.reach)  # no branch, so that rows overlap
            if turn.waiting == PANEL:
                self.flush(turn)
        self.tile_reaches[other] = widest
        if common != NO_TAG and not self.alike[other]:
            self.alike[other] = True

    cdef void begin(self, Turn *turn, Py_ssize_t tile) noexcept nogil:
        cdef int32_t point, first = self.hosts.starts[tile], last = self.hosts.starts[tile + 1]
        cdef Summary *panel
        cdef int index
        turn.packed, turn.waiting, turn.tile.first, turn.tile.size = False, 0, first, last - first
        turn.panel_count = (last - first + PANEL - 1) // PANEL
        for index in range(turn.panel_count):
            panel = &turn.panels[index]
            panel.first, panel.tag, panel.length = first + index * PANEL, NO_TAG, 0
            panel.size = min(last - panel.first, PANEL)
            for point in range(panel.first, panel.first + panel.size):
                panel.length = max(panel.length, at_most(
                    self.shape, self.hosts.lengths[point], self.slacks[point]
                ))
            self.summarise(panel)
        self.refresh(turn)

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Turn[TOGETHER] turns
        cdef Py_ssize_t tile, other
        cdef bint own = self.guests is self.hosts
        if not self.at_home:  # later tiles have more to meet, so they go first
            start, stop = self.hosts.count - stop, self.hosts.count - start
        for tile in range(start, stop):
            turns[tile - start].desk = self.desk(thread * TOGETHER + tile - start)
            self.begin(&turns[tile - start], tile)
        for other in range(stop - 1 if own else self.guests.count - 1, -1, -1):
            for tile in range(max(start, other) if own else start, stop):
                if (self.guests.cells[other] == self.hosts.cells[tile]) != self.at_home:
                    continue
                if self.parities is None or (self.parities[other] + tile) % 2:
                    self.admit(&turns[tile - start], tile, other)
            if other % 256 == 255 and self.should_stop(thread):
                return
        for tile in range(start, stop):
            if turns[tile - start].waiting:
                self.flush(&turns[tile - start])
