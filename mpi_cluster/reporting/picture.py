"""The picture of the clusters."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from mpi_cluster.base.arrays import Array, Ints
from mpi_cluster.base.wording import counted
from mpi_cluster.reporting.charts import Chart, Rectangle, image_chart, show_view
from mpi_cluster.reporting.colours import PALETTE
from mpi_cluster.reporting.markup import Html, figure
from mpi_cluster.reporting.scene import Scene
from mpi_cluster.reporting.stored import Stored
from mpi_cluster.reporting.style import (
    BADGE,
    BOTTOM,
    CENTRED,
    INK,
    LEFT,
    OVERSAMPLING,
    RIGHT,
    TOP,
    WIDE,
)

# In CSS pixels.
BADGE_ROOM = 24  # between two numbers
BADGE_LIFT = 28  # above a cluster that its number would hide
BADGE_COVER = 1200  # the area of a cluster that it would not
LEAST_NUMBERED = 24  # the area below which a cluster cannot be made out


def cluster_picture(scene: Scene, numbered: list[int], head: int = 0, crop: bool = False) -> Chart:
    """The views below `head` free pixels, with the `numbered` clusters marked in the main one."""
    main, *sides = scene.canvases
    used = LEFT + main.width + RIGHT
    if sides:
        used += LEFT + max(side.width for side in sides) + RIGHT
    width = max(used, 700) if crop else WIDE
    left = (width - used) // 2 + LEFT
    boxes, top = [Rectangle(left, head + TOP, main.width, main.height)], head + TOP
    for side in sides:
        boxes.append(Rectangle(left + main.width + RIGHT + LEFT, top, side.width, side.height))
        top += side.height + BOTTOM + TOP
    chart = Chart(width, max(box.top + box.height for box in boxes) + BOTTOM)
    images = scene.colouring.paint(scene.pictures)
    for canvas, image, box in zip(scene.canvases, images, boxes, strict=True):
        axes = chart.axes(box, image)
        show_view(axes, canvas.view)
        if canvas is main:
            _number(axes, scene, numbered)
    return chart


def picture_figures(result: Stored, scene: Scene, numbered: list[int]) -> list[Html]:
    outside = max(canvas.outside for canvas in scene.canvases)
    repeating = len(scene.colouring.labels) > len(PALETTE)
    sentences = [
        f"Each dot is a cluster's {scene.stand_in}."
        if scene.stand_in
        else "Every point is drawn, darker where there are more. Grey is noise.",
        "Colours repeat, and are dealt to set neighbours apart." if repeating else "",
        scene.projection.remark,
        "All the groups are drawn together, so clusters may hide one another." * bool(scene.panels),
        "All times are drawn together, so a place may hold several clusters."
        * ("time_eps" in result.method),
        "Attached particles are not drawn." * bool(result.attached),
        f"Drawn on the edge of the frame: {counted(outside, 'far point')}." if outside else "",
    ]
    caption = " ".join(filter(None, sentences))
    figures = [figure(cluster_picture(scene, numbered).svg(), "The clusters.", caption)]
    if scene.close_up:
        canvas, pixels = scene.close_up
        chart, axes = image_chart(WIDE, canvas.size, *scene.colouring.paint([pixels]))
        show_view(axes, canvas.view)
        depth = ", as deep as it is high" if len(scene.canvases) > 1 else ""
        figures.append(figure(chart.svg(), "A close-up.", f"A window near the middle{depth}."))
    return figures


def _badges(pixels: Array, labels: list[int]) -> Iterator[tuple[int, Ints, int]]:
    """Each cluster with room for a number, one of its pixels, and how far above it to write."""
    owners = np.where(pixels["count"] > 0, pixels["label"], -1)[::OVERSAMPLING, ::OVERSAMPLING]
    taken = np.empty((0, 2))
    for label in labels:
        places = np.argwhere(owners == label)
        if len(places) < LEAST_NUMBERED:
            continue
        lift = BADGE_LIFT if len(places) < BADGE_COVER else 0
        places = places[:: len(places) // 2000 + 1]
        room = BADGE_ROOM * np.array([1, 1 + len(str(label)) / 4])
        places = places[(np.abs(places[:, None] - (lift, 0) - taken) >= room).any(2).all(1)]
        if len(places):
            place = _inner_pixel(places)
            taken = np.vstack([taken, place - (lift, 0)])
            yield label, place, lift


def _inner_pixel(places: Ints) -> Ints:
    """A pixel well inside a cluster and near its middle, which for a ring is not on the ring."""
    target = np.median(places, axis=0)
    for _ in range(4):
        place: Ints = places[np.square(places - target).sum(1).argmin()]
        target = places[np.square(places - place).sum(1) < BADGE_ROOM**2].mean(0)
    return place


def _number(axes: Axes, scene: Scene, labels: list[int]) -> None:
    width, height = scene.canvases[0].size
    colours = dict(zip(labels, scene.colouring.of_labels(labels), strict=True))
    for label, (row, column), lift in _badges(scene.pictures[0], labels):
        x, y = (column + 0.5) / width, 1 - (row + 0.5) / height
        top = y + lift / height
        if lift:
            axes.add_artist(Line2D([x, x], [y, top], lw=1, color=INK, transform=axes.transAxes))
        box = BADGE | {"edgecolor": colours[label]}
        axes.text(x, top, str(label), CENTRED, transform=axes.transAxes, bbox=box)
