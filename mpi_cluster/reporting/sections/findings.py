"""What the method found on its way: a k-distance curve, references, or a density image."""

import numpy as np
from matplotlib import colormaps
from matplotlib.ticker import PercentFormatter
from PIL import Image, ImageColor

from mpi_cluster.base.arrays import NOISE, Array, Floats
from mpi_cluster.base.wording import counted
from mpi_cluster.reporting.canvas import LARGEST, Canvas
from mpi_cluster.reporting.charts import Chart, image_chart, label_counts, show_view
from mpi_cluster.reporting.markup import Html, figure, readable, section, short_name, side_by_side
from mpi_cluster.reporting.scene import Scene
from mpi_cluster.reporting.stored import Stored, drawn_value, reference_rows
from mpi_cluster.reporting.style import (
    ACCENT,
    DASHED,
    HALF,
    HIGHLIGHT,
    LEFT,
    OVERSAMPLING,
    RIGHT,
    WIDE,
)

CURVE_POINTS = 2_000
PLOT = HALF - LEFT - RIGHT
GREYS = 16


def findings_section(result: Stored, scene: Scene | None) -> str:
    drawers = {"k_distances": _k_distances, "candidate_counts": _references, "edges": _relief}
    parts = [
        draw(result, scene) for name, draw in drawers.items() if len(result.found.get(name, ()))
    ]
    return section("What the method found", *parts) if any(parts) else ""


def _k_distances(result: Stored, _: Scene | None) -> str:
    curve, eps = result.found["k_distances"][:], drawn_value(result, "eps")
    places = np.linspace(0, len(curve) - 1, min(len(curve), CURVE_POINTS)).round().astype(int)
    top = curve_ceiling(curve, float(np.max(result.method["eps"])))
    chart = Chart(WIDE, 300)
    axes = chart.axes()
    shares, heights = (places + 0.5) / len(curve), np.minimum(curve[places], 2 * top)
    axes.plot(shares, heights, color=ACCENT, marker="o" if len(curve) < 50 else "")
    axes.axhline(eps, label=f"eps = {readable(eps)}", **DASHED)
    if result.sweep:
        axes.hlines(
            result.sweep.eps,
            0,
            1,
            colors=HIGHLIGHT,
            linewidth=0.6,
            alpha=0.5,
            label="the other values",
        )
    axes.legend(loc="upper left", labelcolor=HIGHLIGHT)
    axes.set(xlim=(0, 1), ylim=(0, top), xlabel="points, by that distance", ylabel="k-distance")
    axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.grid()
    below = np.count_nonzero(curve <= eps) / len(curve)
    return figure(
        chart.svg(),
        "The k-distance curve.",
        f"The radius that a point needs to hold {counted(result.method['min_samples'], 'point')}. "
        f"Points below eps are core points: here about {below:.0%}. A good eps is usually near the "
        "bend, where the curve leaves the clusters for the noise.",
    )


def curve_ceiling(curve: Floats, eps: float) -> float:
    """High enough for eps and most of the curve, but not for a tail that would flatten the bend."""
    finite = curve[np.isfinite(curve)]
    middle, high = np.quantile(finite, [0.5, 0.98]) if len(finite) else (0, 0)
    return float(min(max(2 * eps, 1.1 * min(high, 8 * max(middle, eps))), LARGEST))


def _references(result: Stored, scene: Scene | None) -> str:
    counts = _candidate_counts(result)
    if scene is None:
        return side_by_side(counts)
    references = reference_rows(result)
    view = scene.canvases[0].view
    canvas = Canvas(view, *view.size_within(PLOT, PLOT))
    canvas.add(scene.projected, np.full(len(scene.projected), NOISE))
    for _, points, labels, _ in references.pieces():
        # One column is drawn against rows, which references lack: they go half-way up.
        rows = np.full(len(points), result.points / 2)
        places = scene.projection(points, rows)
        canvas.add(places, labels)
    radius = np.clip(0.2 * PLOT / np.sqrt(references.total + 1), 0.5, 3.5) * OVERSAMPLING
    chart, axes = image_chart(HALF, canvas.size, *scene.colouring.paint([canvas.dots(radius)]))
    show_view(axes, view)
    caption = (
        "The candidates with enough points, in their clusters' colours, over the data in grey."
    )
    return side_by_side(
        figure(chart.svg(), f"{counted(references.total, 'reference')}.", caption), counts
    )


def _candidate_counts(result: Stored) -> Html:
    counts, threshold = result.found["candidate_counts"][:], result.method["threshold"]
    most = int(counts.max())
    width = most // 60 + 1
    edges = np.arange(0, most + width + 1, width) - 0.5
    chart = Chart(HALF, 320)
    axes = chart.axes()
    axes.stairs(np.histogram(counts, edges)[0], edges, fill=True, color=ACCENT, alpha=0.75)
    axes.axvline(threshold, **DASHED)
    axes.set_title(f"threshold = {readable(threshold)}", color=HIGHLIGHT, size=12, loc="right")
    axes.set(xlabel="points of a candidate", ylabel="candidates")
    label_counts(axes.xaxis)
    label_counts(axes.yaxis)
    caption = "Those left of the threshold are dropped as noise."
    return figure(chart.svg(), f"{counted(len(counts), 'candidate')}.", caption)


def _relief(result: Stored, _: Scene | None) -> str:
    density, edges = result.found["density"][:], result.found["edges"][:]
    shown, where = [0, 1], ""
    if density.ndim == 3:
        hidden = 2 if min(density.shape) > 1 else int(np.argmin(density.shape))
        shown = [axis for axis in range(3) if axis != hidden]
        layer = int(density.sum(axis=tuple(shown)).argmax())
        name = short_name(result.column_names[hidden])
        where = f" This is the fullest of the {density.shape[hidden]:,} layers along {name}."
        density, edges = density.take(layer, hidden), edges.take(layer, hidden)
    cells = " \N{MULTIPLICATION SIGN} ".join(f"{side:,}" for side in density.shape)
    densest = max(float(np.quantile(density[density > 0], 0.99)), 1)
    levels = (np.sqrt(np.minimum(_pooled(density) / densest, 1)) * (GREYS - 1)).astype(np.uint8)
    ramp = np.linspace(0, 1, GREYS)
    blues = bytes(colormaps["Blues"](ramp, bytes=True)[:, :3])
    greys = bytes(colormaps["Greys"](0.45 * ramp, bytes=True)[:, :3]) + bytes(
        ImageColor.getrgb(HIGHLIGHT)
    )
    marked = np.where(_pooled(edges), np.uint8(GREYS), levels)
    return side_by_side(
        figure(
            _cell_chart(result, levels, blues, shown, density.shape).svg(),
            "The density image.",
            f"Points in each of {cells} cells, darkest from {densest:,.0f} up.{where}",
        ),
        figure(
            _cell_chart(result, marked, greys, shown, density.shape).svg(),
            "Its edges.",
            "In red, where the density changes fastest. Clusters are the regions between them.",
        ),
    )


def _pooled(cells: Array) -> Array:
    """The greatest value of each run of cells that shares a pixel."""
    for axis, side in enumerate(cells.shape):
        cells = np.maximum.reduceat(cells, range(0, side, -(-side // (OVERSAMPLING * PLOT))), axis)
    return cells


def _cell_chart(
    result: Stored, indices: Array, palette: bytes, shown: list[int], shape: tuple[int, ...]
) -> Chart:
    tallness = np.clip(shape[1] / shape[0], 0.25, 2.5)
    width, height = round(PLOT / max(tallness, 1)), round(PLOT * min(tallness, 1))
    image = Image.fromarray(np.ascontiguousarray(indices.T[::-1]))
    image.putpalette(palette)
    image = image.resize((OVERSAMPLING * width, OVERSAMPLING * height), Image.Resampling.NEAREST)
    chart, axes = image_chart(HALF, (width, height), image)
    lower, upper = result.found["grid_lower"][:], result.found["grid_upper"][:]
    skipping = {int(gap[0]) for gap in result.found["grid_gaps"][:]}
    for letter, axis, side in zip("xy", shown, shape, strict=True):
        name, limits = short_name(result.column_names[axis]), (lower[axis], upper[axis])
        # Where the grid skips an empty stretch, cells are not in proportion to coordinates.
        if axis in skipping or not 0 < limits[1] - limits[0] < np.inf:
            name, limits = f"{name}, in cells", (0, side)
        axes.set(**{f"{letter}label": name, f"{letter}lim": limits})
    return chart
