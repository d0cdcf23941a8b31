"""A gallery of clusters, each at its own scale."""

import math

from mpi_cluster.base.wording import counted
from mpi_cluster.points.space import EARTH_RADIUS
from mpi_cluster.reporting.canvas import Canvas
from mpi_cluster.reporting.charts import data_address
from mpi_cluster.reporting.gallery import CLOSE_UP_POINTS, CLOSE_UP_SIDE, Gallery
from mpi_cluster.reporting.markup import Html, section, tag
from mpi_cluster.reporting.projection import Map
from mpi_cluster.reporting.scene import Scene
from mpi_cluster.reporting.stored import Stored


def close_ups_section(result: Stored, scene: Scene, gallery: Gallery) -> Html:
    canvases, figures = gallery.close_ups(scene.projected), []
    for label, size, canvas in zip(gallery.labels, gallery.sizes.tolist(), canvases, strict=True):
        (image,) = scene.colouring.only(label).paint([canvas.dots()])
        drawing = tag(
            "image", width=str(CLOSE_UP_SIDE), height=str(CLOSE_UP_SIDE), href=data_address(image)
        )
        wide = (result.clusters.lower[label] < result.clusters.upper[label]).any()
        caption = (
            tag("b", f"cluster {label}"),
            f" · {counted(size, 'point')}",
            tag("div", _width(canvas) if wide else "at one place"),
        )
        figures.append(
            tag(
                "figure",
                tag("svg", drawing, viewBox=f"0 0 {CLOSE_UP_SIDE} {CLOSE_UP_SIDE}"),
                tag("figcaption", *caption),
            )
        )
    which = "Every cluster" if len(figures) == result.count else f"{len(figures)} clusters, evenly"
    across, up = scene.projection.names[:2]
    sampled = len(scene.sample) < result.points
    pooled = ", of all groups" * bool(scene.panels)
    pooled += ", at any time" * ("time_eps" in result.method)
    sentences = [
        f"{which} from the largest to the smallest, each at its own scale.",
        f"Across is {across}, and up is {up}.",
        f"Grey is {'a sample of ' * sampled}the other points nearby{pooled}.",
        f"Of a large cluster, about {CLOSE_UP_POINTS:,} points are drawn."
        * (int(gallery.sizes[0]) > CLOSE_UP_POINTS),
    ]
    remarks = tag("p", " ".join(filter(None, sentences)))
    return section("Close-ups", remarks, tag("div", *figures, class_="gallery"))


def _width(canvas: Canvas) -> str:
    left, right, bottom, top = canvas.view.frame
    if isinstance(projection := canvas.view.projection, Map):
        metres = (top - bottom) * math.tau / projection.turn * EARTH_RADIUS
        amount, unit = (metres, " m") if metres < 1000 else (metres / 1000, " km")
    else:
        amount, unit = right - left, ""
    return f"frame {float(f'{amount:.3g}'):,g}{unit} wide"
