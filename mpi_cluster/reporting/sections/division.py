"""How space was divided among the ranks: axis histograms, breakpoints and blocks."""

from collections import Counter

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from mpi_cluster.base.arrays import NOISE, Array, Floats, Ints
from mpi_cluster.base.wording import counted
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import NORMS
from mpi_cluster.reporting.canvas import LARGEST, Canvas, View
from mpi_cluster.reporting.charts import Chart, Rectangle, image_chart, label_counts, show_view
from mpi_cluster.reporting.colours import Colouring
from mpi_cluster.reporting.markup import Html, figure, section, short_name
from mpi_cluster.reporting.scene import Scene
from mpi_cluster.reporting.stored import Stored, scale_of, space_of
from mpi_cluster.reporting.style import (
    ACCENT,
    BADGE,
    BOTTOM,
    CENTRED,
    HIGHLIGHT,
    INK,
    LEFT,
    RIGHT,
    TOP,
    WIDE,
)

# With more than these, a chart is too crowded to read or too slow to draw.
MOST_HISTOGRAMS = 3
MOST_LINES = 256  # of breakpoints on one axis
MOST_OUTLINES = 1_024
MOST_NAMED = 32
MOST_TESTS = 100_000_000  # of a point against a block
HISTOGRAM_HEIGHT, BLOCKS_HEIGHT = 210, 440


def division_section(result: Stored, scene: Scene | None) -> str:
    layout = result.run.layout
    if "histograms" not in layout:
        return ""
    # Cuts between groups or times are not along any axis that could be drawn.
    if (
        scene is None
        or len(layout.get("block_rank", ())) < 2
        or result.groups
        or "time_eps" in result.method
    ):
        return section("Axes", _histograms(result))
    return section("Axes and blocks", _histograms(result), _blocks(result, scene))


def _cuts(result: Stored) -> Array:
    return result.run.layout.get("breakpoints", np.empty((0, 2))).reshape(-1, 2)


def _cut_axes(result: Stored) -> list[int]:
    return sorted(set(_cuts(result)[:, 0].astype(int).tolist()))


def _histograms(result: Stored) -> Html:
    layout, cuts = result.run.layout, _cuts(result)
    axes_of_rows = layout["histogram_axes"].tolist()
    times_cut = Counter(cuts[:, 0].astype(int).tolist())
    rows = sorted(range(len(axes_of_rows)), key=lambda row: -times_cut[axes_of_rows[row]])
    rows = sorted(rows[:MOST_HISTOGRAMS])
    width = WIDE // len(rows)
    chart = Chart(WIDE, HISTOGRAM_HEIGHT)
    for place, row in enumerate(rows):
        box = Rectangle(
            place * width + LEFT, TOP, width - LEFT - RIGHT, HISTOGRAM_HEIGHT - TOP - BOTTOM
        )
        _histogram(chart.axes(box), result, row)
    caption = "The points projected on each axis."
    if len(rows) < len(result.column_names):
        caption = f"The points projected on {len(rows)} of the {len(result.column_names):,} axes."
    if len(cuts):
        caption += " Red lines are the breakpoints, where space was cut into blocks."
    return figure(chart.svg(), "Histograms.", caption)


def _histogram(axes: Axes, result: Stored, row: int) -> None:
    layout, cuts = result.run.layout, _cuts(result)
    axis = int(layout["histogram_axes"][row])
    metric = space_of(result).metric
    if metric in NORMS:
        name, unit = short_name(result.column_names[axis]), scale_of(result)[axis]
    elif metric == "cosine":
        name, unit = f"{short_name(result.column_names[axis], 24)}, of the direction", 1
    else:
        name, unit = f"{'xyz'[axis]} on the unit sphere", 1
    counts, edges = layout["histograms"][row], layout["histogram_edges"][row] / unit
    # Fewer bins for few points, which would make only a comb.
    firsts = np.arange(0, len(counts), 1 if counts.sum() > 2000 else 4)
    edges = np.clip(edges[[*firsts, -1]], -LARGEST, LARGEST)
    axes.stairs(np.add.reduceat(counts, firsts), edges, fill=True, color=ACCENT, alpha=0.6)
    values = np.unique(cuts[cuts[:, 0] == axis, 1]) / unit
    values = values[:: len(values) // MOST_LINES + 1]
    limits, weight = axes.get_xlim(), 1.3 if len(values) <= 16 else 0.5
    axes.vlines(
        values, 0, 1, colors=HIGHLIGHT, linewidth=weight, transform=axes.get_xaxis_transform()
    )
    axes.set(xlabel=name, ylabel="points", xlim=limits)
    label_counts(axes.yaxis)


def _blocks(result: Stored, scene: Scene) -> Html:
    layout = result.run.layout
    cut_axes = set(_cut_axes(result))
    step = -(-len(scene.sample) * len(layout["block_rank"]) // MOST_TESTS)
    columns = scene.projection.columns if space_of(result).metric in NORMS else []
    views = [canvas.view for canvas in scene.canvases]
    view = (
        max(views, key=lambda view: len(cut_axes.intersection(view.pair))) if columns else views[0]
    )
    canvas = Canvas(view, *view.size_within(WIDE - LEFT - RIGHT, BLOCKS_HEIGHT))
    canvas.add(scene.projected[::step], ranks_of(scene.sample[::step], result))
    pixels = canvas.dots()
    chart, axes = image_chart(WIDE, canvas.size, *Colouring.of([pixels]).paint([pixels]))
    show_view(axes, view)
    caption = "Points take the colour of the rank that clustered them."
    if columns and len(layout["block_rank"]) <= MOST_OUTLINES:
        flat = cut_axes <= set(view.pair)
        _outline(axes, result, view, named=flat and len(layout["block_rank"]) <= MOST_NAMED)
        caption += "" if flat else " Blocks lie behind one another in this view."
    blocks = counted(len(layout["block_rank"]), "block")
    return figure(chart.svg(), f"{blocks} on {counted(result.run.ranks, 'rank')}.", caption)


def ranks_of(points: Array, result: Stored) -> Ints:
    """The rank of the block that holds each point."""
    cut_axes = _cut_axes(result)
    layout, scale = result.run.layout, scale_of(result)
    space = space_of(result)
    space = space.scaled(scale if (scale != 1).any() else None)
    embedded = space.embed(Cloud.of(points * scale)).points
    coordinates = np.ascontiguousarray(embedded[:, cut_axes].T)
    lowers, uppers = (layout[name][:, cut_axes, None] for name in ("block_lower", "block_upper"))
    ranks = np.full(len(points), NOISE)
    for lower, upper, rank in zip(lowers, uppers, layout["block_rank"], strict=True):
        ranks[((coordinates >= lower) & (coordinates <= upper)).all(axis=0)] = rank
    return ranks


def _outline(axes: Axes, result: Stored, view: View, named: bool) -> None:
    (left, right), (bottom, top) = (_sides(result, view, place) for place in (0, 1))
    corners = np.array([[left, bottom], [right, bottom], [right, top], [left, top]])
    weight = 1.2 if len(left) <= MOST_NAMED else 0.4
    outlines = list(corners.transpose(2, 0, 1))
    axes.add_collection(PolyCollection(outlines, facecolors="none", edgecolors=INK, lw=weight))
    if named:
        for (x, y), rank in zip(corners.mean(0).T, result.run.layout["block_rank"], strict=True):
            axes.text(x, y, str(rank), CENTRED, bbox=BADGE)


def _sides(result: Stored, view: View, place: int) -> Floats:
    """Where the blocks start and stop along the view's first or second axis, within its frame."""
    layout, axis = result.run.layout, view.pair[place]
    low, high = view.frame[2 * place : 2 * place + 2]
    if axis >= len(result.column_names):  # the rows of a single column
        return np.repeat([[low], [high]], len(layout["block_rank"]), axis=1)
    sides = np.array([layout["block_lower"][:, axis], layout["block_upper"][:, axis]])
    return np.asarray(np.clip(sides / scale_of(result)[axis], low, high))
