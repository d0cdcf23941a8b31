"""Where the points are drawn: their two or three coordinates, and the scale of each axis."""

import math
from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Points
from mpi_cluster.explorer.packing import Json
from mpi_cluster.explorer.reading import SampledRows, Selection
from mpi_cluster.points.angles import angles_among, sphere_metric
from mpi_cluster.points.sampling import hashed_rows
from mpi_cluster.points.space import EARTH_RADIUS, SPHERES, Space
from mpi_cluster.reporting.canvas import FLATTEST, Canvas, View, framing
from mpi_cluster.reporting.colours import Colouring
from mpi_cluster.reporting.drawing import SAMPLE_VALUES
from mpi_cluster.reporting.projection import Map, Projection, choose_projection
from mpi_cluster.reporting.rows import pieces
from mpi_cluster.reporting.stored import Stored, scale_of, space_of

FILLING = (1, 0.7, 0.7)  # the sides of the picture, where the axes have unlike units
SKETCH = 200  # CSS pixels along the picture in which neighbouring clusters are told apart


@dataclass(frozen=True)
class Placement:
    projection: Projection
    projected: Points
    frame: Floats  # (low, high) of each axis
    space: Space
    measured: bool  # whether the method took its distances in these columns

    @classmethod
    def of(cls, result: Stored, selection: Selection, sample: SampledRows) -> "Placement":
        if selection.own_places:
            points, names = sample.points, result.column_names
            space, scale = space_of(result), scale_of(result)
        else:
            points, names, space = _other_places(selection, sample.points)
            scale = np.ones(len(names))
        if not len(points):
            projection = choose_projection(np.ones((1, len(names))), names, space, scale)
            projected = np.empty((0, len(projection.names)))
            frame = framing(np.zeros((1, len(projection.names))), None)
            return cls(projection, projected, frame, space, selection.own_places)
        step = max(SAMPLE_VALUES // max(len(names), 16), 1)
        few = points[hashed_rows(len(points), step)].astype(np.float64)
        projection = choose_projection(few, names, space, scale)
        parts = [projection(points[run], sample.rows[run]) for run in pieces(len(points), step)]
        projected = np.concatenate(parts)
        bounds = projected.min(axis=0), projected.max(axis=0)
        frame = framing(projected[hashed_rows(len(points), step)], bounds)
        return cls(projection, projected, frame, space, selection.own_places)

    def colouring(self, labels: Array) -> Colouring:
        view = View.of(self.projection, (0, 1), self.frame)
        canvas = Canvas(view, *view.size_within(SKETCH, SKETCH))
        canvas.add(self.projected, labels)
        return Colouring.of([canvas.dots()])

    def facts(self) -> Json:
        """The script draws (value - middle) * factor, which makes the longest side 1."""
        projection, sides = self.projection, self.frame[:, 1] - self.frame[:, 0]
        lengths = sides * projection.stretch
        factors, ruler = projection.stretch / lengths.max(), dict[str, object](length=lengths.max())
        if isinstance(projection, Map):  # metres along the equator
            metres = math.tau * EARTH_RADIUS / projection.turn / factors[0]
            ruler = {"length": metres, "turn": projection.turn}
        elif np.isfinite(factors).all() and (
            self.measured or lengths[:2].max() <= FLATTEST * lengths[:2].min()
        ):
            ruler["unit"] = "" if (projection.stretch == 1).all() else "after scaling"
        else:
            factors, ruler = FILLING[: len(sides)] / sides, {}
        plain = projection.columns == list(range(len(sides)))
        periods = self.space.circles(len(sides)) if plain else np.full(len(sides), np.inf)
        axes = [
            {
                "name": name,
                "middle": self.frame[axis, 0] / 2 + self.frame[axis, 1] / 2,
                "factor": factors[axis],
                "side": sides[axis] * factors[axis],
                "period": periods[axis] * factors[axis] if math.isfinite(periods[axis]) else None,
            }
            for axis, name in enumerate(projection.names)
        ]
        return {"axes": axes, "ruler": ruler or None, "tilted": plain and len(axes) == 3}


def _other_places(selection: Selection, points: Points) -> tuple[Points, list[str], Space]:
    """A latitude and a longitude make a map."""
    names = [
        (f"{column.name}[{k}]" if column.width > 1 else column.name)
        + ", days since 1970" * (column.dtype.kind == "M")
        for column in selection.places
        for k in range(column.width)
    ]
    angles = angles_among(names) if len(names) == 2 else None
    if angles:
        ordered, metric = points[:, list(map(names.index, angles))], sphere_metric(angles)
        if np.abs(ordered[:, 0]).max(initial=0) <= SPHERES[metric][0] / 2:
            return ordered, list(angles), Space(metric)
    return points, names, Space()
