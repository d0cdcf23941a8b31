"""The picture of the clusters."""

import numpy as np
from matplotlib.axes import Axes

from mpi_cluster.arrays import Array
from mpi_cluster.reporting.canvas import Canvas
from mpi_cluster.reporting.charts import BOTTOM, DENSITY, LEFT, RIGHT, TOP, Box, Chart
from mpi_cluster.reporting.scene import Scene
from mpi_cluster.reporting.style import WIDE
from mpi_cluster.words import counted

BADGE_ROOM = 26  # CSS pixels between two numbers
BADGE_COVER = 1200  # CSS pixels of a cluster that a number can sit on without hiding it


def cluster_picture(scene: Scene, numbered: list[int], head: int = 0, crop: bool = False) -> Chart:
    """The views below `head` free pixels, with the `numbered` clusters marked in the main one."""
    main, *sides = scene.canvases
    used = LEFT + main.width + RIGHT
    if sides:
        used += LEFT + max(side.width for side in sides) + RIGHT
    width = max(used, 700) if crop else WIDE
    left = (width - used) // 2 + LEFT
    boxes, top = [Box(left, head + TOP, main.width, main.height)], head + TOP
    for side in sides:
        boxes.append(Box(left + main.width + RIGHT + LEFT, top, side.width, side.height))
        top += side.height + BOTTOM + TOP
    chart = Chart(width, max(box.top + box.height for box in boxes) + BOTTOM)
    for canvas, pixels, box in zip(scene.canvases, scene.pictures, boxes, strict=True):
        axes = chart.axes(box, scene.colouring.paint(pixels))
        canvas.view.dress(axes)
        if canvas is main:
            _number(axes, main, pixels, scene, numbered)
    return chart


def caption(scene: Scene) -> str:
    outside = max(canvas.outside for canvas in scene.canvases)
    sentences = [
        "Each dot is the centre of a cluster."
        if scene.centres_only
        else "Every point is drawn, darker where there are more. Grey is noise.",
        "The largest clusters carry their labels.",
        "Colours repeat, but neighbours differ." if len(scene.colouring.labels) > 12 else "",
        scene.projection.remark,
        f"Drawn on the edge of the frame: {counted(outside, 'far point')}." if outside else "",
    ]
    return " ".join(filter(None, sentences))


def _number(axes: Axes, canvas: Canvas, pixels: Array, scene: Scene, labels: list[int]) -> None:
    owners = np.where(pixels["count"] > 0, pixels["label"], -1)[::DENSITY, ::DENSITY]
    taken = np.empty((0, 2))
    for label in labels:
        places = np.argwhere(owners == label)
        beside = len(places) < BADGE_COVER
        places = places[:: len(places) // 2000 + 1]
        spots = places - (15 * beside, 0)
        free = (np.abs(spots[:, None] - taken) / (1, 1 + len(str(label)) / 4)).max(2) >= BADGE_ROOM
        inside = (spots >= 8).all(1) & (spots < np.subtract(owners.shape, 8)).all(1)
        spots = spots[free.all(1) & (inside | beside)]
        if not len(spots):
            continue
        # The cluster's own pixel nearest to its middle, since a ring's middle is not on the ring.
        row, column = spot = spots[np.square(spots - np.median(spots, axis=0)).sum(1).argmin()]
        taken = np.vstack([taken, spot])
        badge = {"boxstyle": "round,pad=0.28,rounding_size=0.7", "facecolor": "white"}
        axes.text(
            column / canvas.width,
            1 - row / canvas.height,
            str(label),
            transform=axes.transAxes,
            ha="center",
            va="center_baseline",
            size=11,
            bbox=badge | {"edgecolor": scene.colouring.of_label(label), "linewidth": 1.3},
        )
