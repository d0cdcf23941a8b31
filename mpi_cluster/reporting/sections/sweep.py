"""A sweep: clusters, noise and the largest cluster against each listed value."""

import numpy as np

from mpi_cluster.base.arrays import Array, Floats
from mpi_cluster.methods import method_class
from mpi_cluster.reporting.charts import Chart, label_counts, label_logarithmic
from mpi_cluster.reporting.markup import Html, percent, readable, section, table, tag
from mpi_cluster.reporting.stored import Stored, in_metres
from mpi_cluster.reporting.style import ACCENT, HIGHLIGHT, THIRD

HEIGHT = 250
WIDE_RANGE = 30  # the ratio from which an axis is logarithmic
MOST_MARKERS = 40


def sweep_section(result: Stored) -> str:
    sweep, points = result.sweep, result.points
    if sweep is None or len(sweep.clusters) < 2 or not points:
        return ""
    names = [key + ", m" * in_metres(result, key) for key in sweep.values]
    name, values = names[0], sweep.values[sweep.key]
    charts = [
        _curve(name, values, sweep.clusters, "Clusters"),
        _curve(name, values, sweep.noise / points, "Noise"),
        _curve(name, values, sweep.largest / points, "The largest cluster"),
    ]
    advice = method_class(result.method["name"]).level_advice
    remarks = (
        f"{advice} The rest of this page shows the first value listed, "
        f"{readable(values[0].item())}, which is red here."
    )
    rows = [
        [
            *(readable(each[row].item()) for each in sweep.values.values()),
            f"{sweep.clusters[row]:,}",
            percent(sweep.noise[row], points),
            f"{sweep.largest[row]:,}",
            percent(sweep.largest[row], points),
            str(row),
        ]
        for row in np.argsort(values, kind="stable").tolist()
    ]
    heads = [*names, "clusters", "noise", "largest", "its share", "row of /sweep/labels"]
    drawn = tag("div", *charts, class_="thirds")
    return section(
        f"Choosing {sweep.key}",
        tag("p", remarks),
        drawn,
        table(heads, rows, "figures"),
    )


def _curve(name: str, values: Floats, heights: Array, title: str) -> Html:
    """Whole numbers are counts, and others are shares of the points."""
    chart, order = Chart(THIRD, HEIGHT), np.argsort(values)
    axes, marker = chart.axes(), "o" if len(values) <= MOST_MARKERS else ""
    axes.plot(values[order], heights[order], color=ACCENT, marker=marker, ms=4.5, clip_on=False)
    axes.plot(values[:1], heights[:1], color=HIGHLIGHT, marker="o", ms=7, clip_on=False)
    axes.set_xlabel(name)
    if values.max() > WIDE_RANGE * values.min():
        axes.set_xscale("log")
        label_logarithmic(axes.xaxis, sparse=True)
    if heights.dtype.kind == "f":
        axes.set(ylim=(0, min(1, 1.1 * heights.max()) or 1), ylabel="share of the points")
        axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    elif heights.max() > WIDE_RANGE * max(heights.min(), 1):
        axes.set_yscale("symlog", linthresh=1, linscale=0.3)  # which has a place for 0
        axes.set_ylim(heights.min() / 1.5, 1.5 * heights.max())
        label_logarithmic(axes.yaxis)
    else:
        axes.set_ylim(0, 1.1 * heights.max() or 1)
        label_counts(axes.yaxis)
    axes.grid()
    return tag("figure", tag("figcaption", tag("b", title)), chart.svg())
