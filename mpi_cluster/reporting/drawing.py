"""Counts the points into pixels. Each rank draws its own, and rank 0 ends with the whole.

The points are gone through to frame them, to draw them, and to recount any pixels in doubt.
Nothing here loads the plotting library.
"""

from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import Floats, Ints, Points
from mpi_cluster.kernels.base.columns import column_bounds
from mpi_cluster.points.sampling import hashed_rows
from mpi_cluster.reporting.canvas import Canvas, CloseUp, View, frame_around, framing
from mpi_cluster.reporting.gallery import Gallery
from mpi_cluster.reporting.panels import Panels
from mpi_cluster.reporting.projection import Projection, choose_projection
from mpi_cluster.reporting.rows import Rows
from mpi_cluster.reporting.stored import Stored, centre_rows, scale_of, space_of
from mpi_cluster.reporting.style import BOTTOM, LEFT, RIGHT, TOP, WIDE
from mpi_cluster.reporting.team import Team
from mpi_cluster.reporting.vote import PixelVote

SAMPLE_ROWS, SAMPLE_VALUES = 100_000, 1 << 21  # the most that rank 0 gets for the layout
SPARSE_ROWS = 100_000  # of a rank, for which whole canvases would cost more than the drawing
# In CSS pixels. The main view is lower where groups have pictures too, to keep the page small.
TALLEST, TALLEST_JOINT = 680, 460
SIDE_VIEW_WIDTH = 250  # of the two further views of three coordinates
CROWDED = 5_000  # clusters, from which a close-up is added
CLOSE_UP = (WIDE - LEFT - RIGHT, 280)
CLOSE_CLUSTERS = 500  # in that close-up: few enough to tell apart


@dataclass(frozen=True)
class Sheet:
    """All that the points are drawn on. Rank 0 lays it out, and each rank fills a copy."""

    views: list[Canvas]  # the main one first
    close_up: Canvas | None
    gallery: Gallery | None
    panels: Panels | None

    @property
    def projection(self) -> Projection:
        return self.views[0].view.projection

    @property
    def canvases(self) -> list[Canvas]:
        return self.views + ([self.close_up] if self.close_up else [])


@dataclass(frozen=True)
class Drawing:
    sheet: Sheet
    sample: Points  # in input units
    projected: Points  # the sample


@np.errstate(all="ignore")  # fill values such as 1e308 overflow
def draw_rows(
    team: Team, result: Stored | None, rows: Rows, with_gallery: bool = True
) -> Drawing | None:
    """The same for any number of ranks. Rank 0 alone has the result, and gets the drawing."""
    picked, sample, bounds = _survey(team, rows)
    drawing = None
    if result is not None:
        drawing = _lay_out(result, rows, picked, sample, bounds, with_gallery)
    with team.talking() as comm:
        sheet = comm.broadcast(drawing.sheet if drawing else None)
    assert sheet is not None
    if drawing is None and len(rows.labels) <= SPARSE_ROWS:
        _confine(sheet, rows)
    _fill(team, sheet, rows)
    return drawing


def _survey(team: Team, rows: Rows) -> tuple[Ints, Points, Floats]:
    """On rank 0, a sample's numbers and points; and the lower and upper bounds of all."""
    size, stop = min(SAMPLE_ROWS, SAMPLE_VALUES // rows.dims), rows.first + len(rows.labels)
    picked = hashed_rows(rows.total, size, rows.first, min(stop, rows.total))
    parts = [np.empty((0, rows.dims))]
    lower, upper = np.full(rows.dims, np.inf), np.full(rows.dims, -np.inf)
    for numbers, points, *_ in rows.pieces():
        first, last = np.searchsorted(picked, [numbers[0], numbers[-1] + 1])
        parts.append(points[picked[first:last] - numbers[0]])
        low, high = column_bounds(points, 1)
        lower, upper = np.minimum(lower, low), np.maximum(upper, high)
    picked, sample = team.gather(picked, np.concatenate(parts))
    with team.talking() as comm:
        return picked, sample, np.array([comm.min(lower), comm.max(upper)])


def _lay_out(
    result: Stored, rows: Rows, picked: Ints, sample: Points, bounds: Floats, with_gallery: bool
) -> Drawing:
    projection = choose_projection(sample, result.column_names, space_of(result), scale_of(result))
    projected, corners = projection(sample, picked), None
    if projection.columns:
        low, high = projection(bounds, np.array([0, rows.total - 1]))
        corners = low, high
    # The groups' own pictures take the room, within the page's limit, of their joint one.
    groups = result.groups if result.groups and len(result.groups.size) > 1 else None
    views = _views(projection, framing(projected, corners), TALLEST_JOINT if groups else TALLEST)
    close_up = gallery = panels = None
    if result.count >= CROWDED and rows.dims > 1 and not groups:
        close_up = _close_up(projection, centre_rows(result))
    if result.noise < result.points and rows.dims > 1 and with_gallery:
        gallery = Gallery(result, projection, space_of(result).circles(rows.dims))
    if groups and rows.groups is not None:
        panels = Panels(groups, views[0].view)
    return Drawing(Sheet(views, close_up, gallery, panels), sample, projected)


def _confine(sheet: Sheet, rows: Rows) -> None:
    """Give the canvases only the pixels that these rows fall in."""
    pieces = [sheet.projection(piece.points, piece.numbers) for piece in rows.pieces()]
    projected = np.vstack([np.empty((0, len(sheet.projection.names))), *pieces])
    for canvas in sheet.canvases:
        canvas.held = np.unique(canvas.locate(projected)[1])


def _fill(team: Team, sheet: Sheet, rows: Rows) -> None:
    projection = sheet.projection
    for piece in rows.pieces():
        projected = projection(piece.points, piece.numbers)
        for canvas in sheet.canvases:
            canvas.add(projected, piece.labels)
        if sheet.gallery:
            sheet.gallery.add(piece)
        if sheet.panels:
            sheet.panels.add(piece, projected)
    for sampled in (sheet.gallery, sheet.panels):
        if sampled:
            sampled.samples.gather(team)
    votes = [PixelVote(team, canvas) for canvas in sheet.canvases]
    if doubtful := [vote for vote in votes if vote.in_doubt]:
        for numbers, points, labels, _ in rows.pieces():
            projected = projection(points, numbers)
            for vote in doubtful:
                vote.recount(numbers, projected, labels)
    for vote in votes:
        vote.settle()


def _views(projection: Projection, frame: Floats, tallest: int) -> list[Canvas]:
    width = WIDE - LEFT - RIGHT
    rooms: dict[tuple[int, int], tuple[float, float]] = {(0, 1): (width, tallest)}
    if len(frame) == 3:
        width -= SIDE_VIEW_WIDTH + LEFT + RIGHT
        side = (SIDE_VIEW_WIDTH, (width - TOP - BOTTOM) / 2)
        rooms = {(0, 1): (width, width), (0, 2): side, (1, 2): side}
    views = [View.of(projection, pair, frame) for pair in rooms]
    return [Canvas(view, *view.size_within(*rooms[view.pair])) for view in views]


def _close_up(projection: Projection, centres: Rows) -> Canvas:
    """A window round a cluster near the middle, just wide enough for CLOSE_CLUSTERS of them."""
    picked, sample, _ = _survey(Team(), centres)
    places = projection(sample, picked)
    sides = np.array([*CLOSE_UP, CLOSE_UP[1]])[: places.shape[1]] / projection.stretch
    middle = places[(np.abs(places - np.median(places, axis=0)) / sides).max(axis=1).argmin()]
    distances = np.sort((np.abs(places - middle) / sides).max(axis=1))
    reach = distances[max(CLOSE_CLUSTERS * len(places) // centres.total, 3)]
    return CloseUp(projection, frame_around(middle, middle, reach * sides), *CLOSE_UP)
