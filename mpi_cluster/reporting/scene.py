"""The drawn points in their colours: the job's own drawing, or one made from the files."""

from dataclasses import dataclass

from mpi_cluster.base.arrays import Array, Points
from mpi_cluster.errors import UserError
from mpi_cluster.reporting.canvas import Canvas
from mpi_cluster.reporting.colours import Colouring
from mpi_cluster.reporting.drawing import Drawing, draw_rows
from mpi_cluster.reporting.gallery import Gallery
from mpi_cluster.reporting.panels import Panels
from mpi_cluster.reporting.projection import Projection
from mpi_cluster.reporting.rows import Rows
from mpi_cluster.reporting.stored import Stored, centre_rows, input_rows, reference_rows
from mpi_cluster.reporting.team import Team

INPUT_LOST = "The input has moved or changed, so its points are not drawn."


@dataclass(frozen=True)
class Scene:
    canvases: list[Canvas]  # the main view first
    pictures: list[Array]  # their dots
    close_up: tuple[Canvas, Array] | None
    colouring: Colouring
    sample: Points  # in input units
    projected: Points  # the sample
    gallery: Gallery | None
    panels: Panels | None
    stand_in: str  # what is drawn where the input cannot be: "centre", "reference", or nothing

    @property
    def projection(self) -> Projection:
        return self.canvases[0].view.projection


def load_scene(result: Stored, drawing: Drawing | None = None) -> tuple[Scene | None, list[str]]:
    """The scene, unless there is nothing to draw, and a warning if the input cannot be used."""
    if not result.points:
        return None, []
    if drawing is not None:
        return _coloured(drawing), []
    try:
        return _scene(result, input_rows(result)), []
    except UserError as error:
        warning = f"{INPUT_LOST} {error}"
    if not result.count:
        return None, [warning]
    if "references" in result.found:
        return _scene(result, reference_rows(result), "reference"), [warning]
    return _scene(result, centre_rows(result), "centre"), [warning]


def _scene(result: Stored, rows: Rows, stand_in: str = "") -> Scene:
    drawing = draw_rows(Team(), result, rows, with_gallery=not stand_in)
    assert drawing is not None
    return _coloured(drawing, stand_in)


def _coloured(drawing: Drawing, stand_in: str = "") -> Scene:
    sheet = drawing.sheet
    pictures = [canvas.dots() for canvas in sheet.canvases]
    colouring = Colouring.of(pictures)
    close_up = (sheet.close_up, pictures.pop()) if sheet.close_up else None
    return Scene(
        sheet.views,
        pictures,
        close_up,
        colouring,
        drawing.sample,
        drawing.projected,
        sheet.gallery,
        sheet.panels,
        stand_in,
    )
