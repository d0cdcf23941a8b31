"""How space was divided among the ranks: axis histograms, breakpoints and blocks."""

from collections import Counter

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import FuncFormatter

from mpi_cluster.arrays import NOISE, Array, Floats, Ints
from mpi_cluster.cloud import Cloud
from mpi_cluster.reporting.canvas import Canvas, View
from mpi_cluster.reporting.charts import BOTTOM, LEFT, RIGHT, TOP, Box, Chart, compact
from mpi_cluster.reporting.colours import Colouring
from mpi_cluster.reporting.markup import Html, figure, section, shortened, side_by_side
from mpi_cluster.reporting.scene import Scene, Stored, scale_of, space_of
from mpi_cluster.reporting.style import ACCENT, HALF, INK, MARK
from mpi_cluster.space import NORMS
from mpi_cluster.words import counted

MOST_HISTOGRAMS = 3
MOST_BINS = 256
MOST_LINES = 256  # of breakpoints on one axis
MOST_OUTLINES = 1_024
MOST_NAMED = 32
MOST_TESTS = 100_000_000  # of a point against a block
PLOT = HALF - LEFT - RIGHT


def division_section(result: Stored, scene: Scene | None) -> str:
    layout = result.run.layout
    if "histograms" not in layout:
        return ""
    if scene is not None and len(layout.get("block_rank", ())) > 1:
        parts = side_by_side(_histograms(result, stacked=True), _blocks(result, scene))
    else:
        parts = _histograms(result, stacked=False)
    return section("Axes and blocks" if len(_cuts(result)) else "Axes", parts)


def _cuts(result: Stored) -> Array:
    return result.run.layout.get("breakpoints", np.empty((0, 2))).reshape(-1, 2)


def _histograms(result: Stored, stacked: bool) -> Html:
    layout, cuts = result.run.layout, _cuts(result)
    axes_of_rows = layout["histogram_axes"].tolist()
    times_cut = Counter(cuts[:, 0].astype(int).tolist())
    rows = sorted(range(len(axes_of_rows)), key=lambda row: -times_cut[axes_of_rows[row]])
    rows = sorted(rows[:MOST_HISTOGRAMS])
    width = HALF if stacked else (2 * HALF + 32) // len(rows)
    height = 390 // max(len(rows), 2) if stacked else 210
    chart = Chart(width, height * len(rows)) if stacked else Chart(width * len(rows), height)
    for place, row in enumerate(rows):
        left, top = (0, place * height) if stacked else (place * width, 0)
        axes = chart.axes(Box(left + LEFT, top + TOP, width - LEFT - RIGHT, height - TOP - BOTTOM))
        _histogram(axes, result, row)
    told = "The points projected on each axis."
    if len(rows) < len(result.column_names):
        told = f"The points projected on {len(rows)} of the {len(result.column_names):,} axes."
    if len(cuts):
        told += f" Red lines are breakpoints, of which there are {len(cuts):,}."
    return figure(chart.svg(), "Histograms.", told)


def _histogram(axes: Axes, result: Stored, row: int) -> None:
    layout, cuts = result.run.layout, _cuts(result)
    axis = int(layout["histogram_axes"][row])
    metric = space_of(result).metric
    if metric in NORMS:
        name, unit = shortened(result.column_names[axis], 36), scale_of(result)[axis]
    elif metric == "cosine":
        name, unit = f"{shortened(result.column_names[axis], 24)}, of the direction", 1
    else:
        name, unit = f"{'xyz'[axis]} on the unit sphere", 1
    counts, edges = layout["histograms"][row], layout["histogram_edges"][row] / unit
    # Fewer bins for few points, which would make only a comb.
    bins = int(np.clip(2 * np.sqrt(counts.sum()), 16, MOST_BINS))
    firsts = np.arange(0, len(counts), 1 << max(0, len(counts) // bins).bit_length() >> 1 or 1)
    edges = np.clip(edges[[*firsts, -1]], -1e300, 1e300)
    axes.stairs(np.add.reduceat(counts, firsts), edges, fill=True, color=ACCENT, alpha=0.6)
    values = np.unique(cuts[cuts[:, 0] == axis, 1]) / unit
    values = values[:: len(values) // MOST_LINES + 1]
    limits, weight = axes.get_xlim(), 1.3 if len(values) <= 16 else 0.5
    axes.vlines(values, 0, 1, colors=MARK, linewidth=weight, transform=axes.get_xaxis_transform())
    axes.set(xlabel=name, ylabel="points", xlim=limits)
    axes.locator_params(axis="y", integer=True)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: compact(value)))


def _blocks(result: Stored, scene: Scene) -> Html:
    layout = result.run.layout
    cut_axes = set(_cuts(result)[:, 0].astype(int).tolist())
    step = -(-len(scene.sample) * len(layout["block_rank"]) // MOST_TESTS)
    columns = scene.projection.columns if space_of(result).metric in NORMS else []
    views = [canvas.view for canvas in scene.canvases]
    view = (
        max(views, key=lambda view: len(cut_axes.intersection(view.pair))) if columns else views[0]
    )
    canvas = Canvas(view, *view.size_within(PLOT, 340))
    canvas.add(scene.projected[::step], _ranks_of(scene.sample[::step], result, sorted(cut_axes)))
    pixels = canvas.dots()
    chart = Chart(HALF, canvas.height + TOP + BOTTOM)
    image = Colouring.of([pixels]).paint(pixels)
    axes = chart.axes(Box(LEFT, TOP, canvas.width, canvas.height), image)
    view.dress(axes)
    told = "The points in the colour of the rank that clustered them."
    if columns and len(layout["block_rank"]) <= MOST_OUTLINES:
        flat = cut_axes <= set(view.pair)
        _outline(axes, result, view, named=flat and len(layout["block_rank"]) <= MOST_NAMED)
        told += "" if flat else " Blocks lie behind one another in this view."
    blocks = counted(len(layout["block_rank"]), "block")
    return figure(chart.svg(), f"{blocks} on {counted(result.run.ranks, 'rank')}.", told)


def _ranks_of(points: Array, result: Stored, cut_axes: list[int]) -> Ints:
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
        badge = {"boxstyle": "round,pad=0.25", "facecolor": "white", "linewidth": 0, "alpha": 0.9}
        for (x, y), rank in zip(corners.mean(0).T, result.run.layout["block_rank"], strict=True):
            axes.text(x, y, str(rank), ha="center", va="center_baseline", size=11, bbox=badge)


def _sides(result: Stored, view: View, place: int) -> Floats:
    """Where the blocks start and stop along the view's first or second axis, within its frame."""
    layout, axis = result.run.layout, view.pair[place]
    low, high = view.frame[2 * place : 2 * place + 2]
    if axis >= len(result.column_names):  # the rows of a single column
        return np.repeat([[low], [high]], len(layout["block_rank"]), axis=1)
    sides = np.array([layout["block_lower"][:, axis], layout["block_upper"][:, axis]])
    return np.asarray(np.clip(sides / scale_of(result)[axis], low, high))
