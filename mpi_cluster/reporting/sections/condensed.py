"""HDBSCAN's condensed tree as an icicle: a bar for each cluster, hanging from its parent's."""

import numpy as np
from PIL import Image, ImageDraw

from mpi_cluster.base.arrays import NOISE, Array, Floats, Ints
from mpi_cluster.base.wording import counted
from mpi_cluster.reporting.charts import image_chart, label_counts, label_logarithmic
from mpi_cluster.reporting.colours import Colouring
from mpi_cluster.reporting.markup import figure, section
from mpi_cluster.reporting.stored import Stored
from mpi_cluster.reporting.style import LEFT, OVERSAMPLING, RIGHT, WIDE

PLOT_SIZE = (WIDE - LEFT - RIGHT, 380)
UNSELECTED = "#d5d9e0"
PALE = "59"  # the opacity of what lies under a selected cluster
AXIS_OVERHANG = 1.3  # the axis goes this far past the highest and the lowest level


def condensed_section(result: Stored, colouring: Colouring) -> str:
    tree = result.condensed_tree
    if tree is None or not len(tree.size):
        return ""
    width, height = OVERSAMPLING * PLOT_SIZE[0], OVERSAMPLING * PLOT_SIZE[1]
    sizes = tree.size[:]
    shown = np.flatnonzero(sizes >= sizes[0] / width)  # a parent is larger, so it is shown too
    births, deaths, labels = (each[:][shown] for each in (tree.birth, tree.death, tree.label))
    levels = np.concatenate([births, deaths])
    levels = levels[(levels > 0) & (levels < np.inf)]
    if not len(levels):
        return ""
    low, high = levels.min() / AXIS_OVERHANG, levels.max() * AXIS_OVERHANG
    tops, bottoms = (
        np.interp(np.log(each.clip(low, high)), np.log([low, high]), [height, 0]).round()
        for each in (births, deaths)
    )
    widths = sizes[shown] / sizes[0] * width
    lefts, owners = _arranged(np.searchsorted(shown, tree.parent[:][shown]), widths, labels)
    image = Image.new("RGB", (width, height), "white")
    pen, seen = ImageDraw.Draw(image, "RGBA"), np.flatnonzero((tops < bottoms) | (labels != NOISE))
    for node, colour in zip(seen, colouring.of_labels(owners[seen]), strict=True):
        fill = UNSELECTED if owners[node] == NOISE else colour + PALE * int(labels[node] == NOISE)
        right, bottom = lefts[node] + max(widths[node] - 2, 0), max(bottoms[node] - 1, tops[node])
        pen.rectangle((lefts[node], tops[node], right, bottom), fill)
    chart, axes = image_chart(WIDE, PLOT_SIZE, image)
    axes.set(xlim=(0, sizes[0]), yscale="log", ylim=(low, high), ylabel="distance")
    axes.set_xlabel("points" if sizes.dtype.kind == "i" else "weight")
    label_counts(axes.xaxis)
    label_logarithmic(axes.yaxis)
    caption = (
        "Each bar is a cluster, as wide as it is at its birth, down to the distance at which it "
        "splits or ends. Selected clusters have their colours, and their parts are paler."
    )
    if hidden := result.count - np.count_nonzero(labels != NOISE):
        caption += f" Too narrow to draw: {counted(int(hidden), 'selected cluster')}."
    title = f"A tree of {counted(len(sizes), 'cluster')}."
    return section("The condensed tree", figure(chart.svg(), title, caption))


def _arranged(parents: Ints, widths: Floats, labels: Ints) -> tuple[Floats, Array]:
    """Each bar's left edge, largest child first; and the selected cluster that it lies in."""
    filled = np.bincount(parents[1:], widths[1:], len(widths))
    lefts, owners = np.zeros(len(widths)), labels.copy()
    free = (widths - filled) / 2  # where each bar's next child starts, from its own left edge
    for node in np.argsort(-widths, kind="stable")[1:].tolist():
        parent = parents[node]
        lefts[node], owners[node] = lefts[parent] + free[parent], max(owners[parent], labels[node])
        free[parent] += widths[node]
    return lefts, owners
