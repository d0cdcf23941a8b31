"""Peaks: how many clusters each prominence gives, and how far each cluster is beyond chance."""

import numpy as np

from mpi_cluster.base.arrays import Floats
from mpi_cluster.base.wording import counted
from mpi_cluster.methods.peaks.summits import CHANCE_MARGIN
from mpi_cluster.reporting.charts import Chart, label_counts, label_logarithmic
from mpi_cluster.reporting.colours import Colouring
from mpi_cluster.reporting.markup import Html, figure, readable, section, side_by_side, tag
from mpi_cluster.reporting.stored import Stored, drawn_value
from mpi_cluster.reporting.style import ACCENT, DASHED, HALF, HIGHLIGHT

HEIGHT = 280
MOST_DRAWN = 2000  # clusters


def peaks_section(result: Stored, colouring: Colouring) -> str:
    if "parts" not in result.method:
        return ""
    prominences = result.found["all_prominences"][:]
    prominences, figures = prominences[prominences > 0], []
    if len(prominences):
        caption = (
            "Where the curve is level, the same peaks hold over a range. Any of these values can "
            "be given as prominence."
        )
        figures.append(figure(_curve(result, prominences), "Peaks at each prominence.", caption))
    step = -(-result.count // MOST_DRAWN) or 1
    margins, sizes = result.found["peak_margin"][::step], result.clusters.size[::step]
    if len(drawn := np.flatnonzero(margins > 0)):
        caption = "The dashed line is what chance reaches: a peak near it may be no peak at all."
        if step > 1:
            caption += f" One cluster in {step:,} is drawn."
        elif doubtful := int((margins < CHANCE_MARGIN).sum()):
            caption += f" Under a margin of {CHANCE_MARGIN}: {counted(doubtful, 'cluster')}."
        chart = _margins(sizes[drawn], margins[drawn], colouring.of_labels(drawn * step))
        figures.append(figure(chart, "How far each cluster is beyond chance.", caption))
    if not figures:
        return ""
    return section("The peaks", tag("p", _background_remark(result)), side_by_side(*figures))


def _background_remark(result: Stored) -> str:
    if "roughness" in result.method:
        roughness = readable(float(f"{result.method['roughness']:.2g}"))
        return f"Neighbouring heights scatter by about {roughness}, which sets what chance reaches."
    if result.method["background"]:
        return "An even background lies under the peaks, and its points are noise."
    return "No even background lies under the peaks, so only stray outliers are noise."


def _curve(result: Stored, prominences: Floats) -> Html:
    chart, counts = Chart(HALF, HEIGHT), np.arange(len(prominences) + 1) + result.method["parts"]
    axes, unit = chart.axes(), "height" if "roughness" in result.method else "log density"
    used = drawn_value(result, "prominence")
    right = 1.1 * max(prominences[0], 0 if isinstance(used, str) else used)
    axes.step(np.r_[right, prominences, prominences[-1]], np.r_[counts[0], counts], color=ACCENT)
    if isinstance(used, str):
        axes.axhline(max(result.count, 1), **DASHED)
        title = f"{counted(result.count, 'cluster')} beyond chance"
    else:
        axes.axvline(used, **DASHED)
        title = f"prominence = {readable(used)}"
    axes.set_title(title, color=HIGHLIGHT, size=12, loc="right")
    axes.set(xlim=(0, right), xlabel=f"prominence, in {unit}", ylabel="peaks", yscale="log")
    label_logarithmic(axes.yaxis)
    axes.grid()
    return chart.svg()


def _margins(sizes: Floats, margins: Floats, colours: list[str]) -> Html:
    chart = Chart(HALF, HEIGHT)
    axes = chart.axes()
    axes.scatter(sizes, margins, s=26, c=colours, linewidths=0)
    axes.axhline(1, **DASHED)
    axes.set(xlabel="points", ylabel="margin", yscale="log", xlim=(0, 1.05 * sizes.max()))
    axes.set_ylim(min(margins.min(), 1) / 1.2, max(margins.max(), 2) * 1.2)
    label_counts(axes.xaxis)
    label_logarithmic(axes.yaxis)
    axes.grid()
    return chart.svg()
