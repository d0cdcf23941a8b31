"""The points of a result, streamed twice: to frame them, and to count them into pixels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import LEFT_OUT, Array, Floats, Ints, Points
from mpi_cluster.errors import UserError
from mpi_cluster.formats.survey import survey_input
from mpi_cluster.kernels.base.columns import column_bounds
from mpi_cluster.points.sampling import hashed_rows
from mpi_cluster.points.space import Space
from mpi_cluster.reporting.canvas import Canvas, CloseUp, View, frame_for, widened
from mpi_cluster.reporting.charts import BOTTOM, LEFT, RIGHT, TOP
from mpi_cluster.reporting.colours import Colouring
from mpi_cluster.reporting.gallery import Gallery
from mpi_cluster.reporting.projection import Projection, choose_projection
from mpi_cluster.reporting.style import WIDE
from mpi_cluster.storage.result import Result, Sliceable
from mpi_cluster.storage.settings import InputSettings

PIECE_VALUES = 1 << 21
SAMPLE_ROWS = 100_000
SAMPLE_VALUES = 1 << 21
TALLEST = 680
SIDE = 250  # the two further views of three coordinates
CROWDED = 5_000  # clusters, from which a close-up is added
CLOSE_UP = (WIDE - LEFT - RIGHT, 280)
CLOSE_CLUSTERS = 500
INPUT_LOST = "The input has moved or changed, so its points are not drawn."

Stored = Result[Sliceable]


@dataclass(frozen=True)
class Rows:
    """Labelled points that stay in their files."""

    count: int  # less any that were left out
    dims: int
    points: Callable[[int, int], Points]  # from, to
    labels: Callable[[int, int], Array]
    left_out: int = 0

    def pieces(self) -> Iterator[tuple[Ints, Points, Array]]:
        """Points and labels, with their numbers among those that were not left out."""
        step, rows, done = PIECE_VALUES // max(self.dims, 4), self.count + self.left_out, 0
        for start in range(0, rows, step):
            stop = min(start + step, rows)
            points, labels = self.points(start, stop), self.labels(start, stop)
            if self.left_out:
                points, labels = points[labels != LEFT_OUT], labels[labels != LEFT_OUT]
            if len(points):
                yield np.arange(done, done := done + len(points)), points, labels


@dataclass(frozen=True)
class Scene:
    canvases: list[Canvas]  # the main view first
    pictures: list[Array]  # their dots
    close_up: tuple[Canvas, Array] | None
    colouring: Colouring
    sample: Points  # in input units
    projected: Points  # the sample
    gallery: Gallery | None
    stand_in: str  # what is drawn where the input cannot be: "centre", "reference", or nothing

    @property
    def projection(self) -> Projection:
        return self.canvases[0].view.projection


def space_of(result: Stored) -> Space:
    periods = result.method.get("periodic")
    if periods is not None:
        periods = tuple(np.broadcast_to(periods, len(result.column_names)).tolist())
    return Space(result.method.get("metric", "euclidean"), periods)


def scale_of(result: Stored) -> Floats:
    return np.array(result.config["input"].get("scale") or [1] * len(result.column_names), float)


def load_scene(result: Stored) -> tuple[Scene | None, list[str]]:
    """The scene, unless there is nothing to draw, and a warning if the input cannot be used."""
    if not result.points:
        return None, []
    try:
        return _scene(result, _input_rows(result)), []
    except UserError as error:
        warning = f"{INPUT_LOST} {error}"
    if not result.count:
        return None, [warning]
    if "references" in result.found:
        return _scene(result, reference_rows(result), "reference"), [warning]
    return _scene(result, _centres(result), "centre"), [warning]


def reference_rows(result: Stored) -> Rows:
    points, labels = result.found["references"], result.found["reference_labels"]
    dims = len(result.column_names)
    return Rows(len(points), dims, lambda a, b: points[a:b], lambda a, b: labels[a:b])


def _centres(result: Stored) -> Rows:
    centroid = result.clusters.centroid
    return Rows(result.count, len(result.column_names), lambda a, b: centroid[a:b], np.arange)


def _input_rows(result: Stored) -> Rows:
    source = survey_input(InputSettings(**result.config["input"]))
    if source.fingerprint() != result.fingerprint:
        others = ", or another of its files," if len(source.files) > 1 else ""
        raise UserError(f"The input {source.files[0]}{others} has changed since the job read it.")
    return Rows(
        result.points,
        source.dims,
        lambda start, stop: source.read_columns([source.coordinates], start, stop)[0][0],
        lambda start, stop: result.labels[start:stop],
        source.rows - result.points,
    )


def _scene(result: Stored, rows: Rows, stand_in: str = "") -> Scene:
    picked = _sample_rows(rows)
    sample, lower, upper = _survey(rows, picked)
    projection = choose_projection(sample, result.column_names, space_of(result), scale_of(result))
    projected = projection(sample, picked)
    bounds = None
    if projection.columns:
        low, high = projection(np.array([lower, upper]), np.array([0, rows.count - 1]))
        bounds = low, high
    canvases = _canvases(projection, frame_for(projected, bounds))
    crowded = result.count >= CROWDED and rows.dims > 1
    close = [_close_up(projection, _centres(result))] if crowded else []
    gallery = None
    if result.count and rows.dims > 1 and not stand_in:
        gallery = Gallery(result, projection, space_of(result).circles(rows.dims))
    for numbers, points, labels in rows.pieces():
        piece = projection(points, numbers)
        if gallery:
            gallery.add(numbers, points, labels)
        for canvas in canvases + close:
            canvas.add(piece, labels)
    pictures = [canvas.dots() for canvas in canvases + close]
    colouring = Colouring.of(pictures)
    close_up = (close[0], pictures.pop()) if close else None
    return Scene(canvases, pictures, close_up, colouring, sample, projected, gallery, stand_in)


def _sample_rows(rows: Rows) -> Ints:
    return hashed_rows(rows.count, min(SAMPLE_ROWS, SAMPLE_VALUES // rows.dims))


def _survey(rows: Rows, picked: Ints) -> tuple[Points, Floats, Floats]:
    """The picked points, and the bounds of all."""
    parts, lower, upper = [], np.full(rows.dims, np.inf), np.full(rows.dims, -np.inf)
    for numbers, points, _ in rows.pieces():
        first, last = np.searchsorted(picked, [numbers[0], numbers[-1] + 1])
        parts.append(points[picked[first:last] - numbers[0]])
        low, high = column_bounds(points, 1)
        lower, upper = np.minimum(lower, low), np.maximum(upper, high)
    return np.concatenate(parts), lower, upper


def _canvases(projection: Projection, frame: Floats) -> list[Canvas]:
    width = WIDE - LEFT - RIGHT
    rooms: dict[tuple[int, int], tuple[float, float]] = {(0, 1): (width, TALLEST)}
    if len(frame) == 3:
        width -= SIDE + LEFT + RIGHT
        side = (SIDE, (width - TOP - BOTTOM) / 2)
        rooms = {(0, 1): (width, width), (0, 2): side, (1, 2): side}
    views = [View.of(projection, pair, frame) for pair in rooms]
    return [Canvas(view, *view.size_within(*rooms[view.pair])) for view in views]


def _close_up(projection: Projection, centres: Rows) -> Canvas:
    """A window round a cluster near the middle, just wide enough for CLOSE_CLUSTERS of them."""
    picked = _sample_rows(centres)
    places = projection(_survey(centres, picked)[0], picked)
    sides = np.array([*CLOSE_UP, CLOSE_UP[1]])[: places.shape[1]] / projection.stretch
    middle = places[(np.abs(places - np.median(places, axis=0)) / sides).max(axis=1).argmin()]
    distances = np.sort((np.abs(places - middle) / sides).max(axis=1))
    reach = distances[max(CLOSE_CLUSTERS * len(places) // centres.count, 3)]
    return CloseUp(projection, widened(middle, middle, reach * sides), *CLOSE_UP)
