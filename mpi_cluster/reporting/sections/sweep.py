"""A sweep: clusters, noise and the largest cluster against each listed value."""

import numpy as np

from mpi_cluster.base.arrays import Array, Floats
from mpi_cluster.reporting.charts import Chart, label_counts, label_logarithmic
from mpi_cluster.reporting.markup import Html, percent, readable, section, table, tag
from mpi_cluster.reporting.stored import Stored
from mpi_cluster.reporting.style import ACCENT, MARK, THIRD

HEIGHT = 250
WIDE_RANGE = 30  # the ratio from which an axis is logarithmic
MOST_MARKERS = 40
ADVICE = {
    "eps": "A good eps usually lies where the number of clusters holds steady: after the noise has "
    "fallen, and before the largest cluster leaps as others run into it.",
    "linking": "Halo catalogues usually take 0.2 mean spacings. Where the largest cluster leaps, "
    "links have begun to bridge separate halos.",
}


def sweep_section(result: Stored) -> str:
    sweep, points = result.sweep, result.points
    if sweep is None or len(sweep.eps) < 2 or not points:
        return ""
    key, values = ("eps", sweep.eps) if sweep.linking is None else ("linking", sweep.linking)
    name = key + ", m" * (result.method.get("metric") == "geographic")
    charts = [
        _curve(name, values, sweep.clusters, "Clusters"),
        _curve(name, values, sweep.noise / points, "Noise"),
        _curve(name, values, sweep.largest / points, "The largest cluster"),
    ]
    told = (
        f"{ADVICE[key]} The rest of this page shows the first value listed, "
        f"{readable(float(values[0]))}, which is red here."
    )
    lengths = {} if sweep.linking is None else {"length": sweep.eps}
    rows = [
        [
            *(readable(float(each[row])) for each in (values, *lengths.values())),
            f"{sweep.clusters[row]:,}",
            percent(sweep.noise[row], points),
            f"{sweep.largest[row]:,}",
            percent(sweep.largest[row], points),
            str(row),
        ]
        for row in np.argsort(values, kind="stable").tolist()
    ]
    heads = [name, *lengths, "clusters", "noise", "largest", "its share", "row of /sweep/labels"]
    drawn = tag("div", *charts, class_="thirds")
    return section(
        "Choosing eps" if key == "eps" else "Choosing the linking length",
        tag("p", told),
        drawn,
        table(heads, rows, "figures"),
    )


def _curve(name: str, values: Floats, heights: Array, title: str) -> Html:
    """Whole numbers are counts, and others are shares of the points."""
    chart, order = Chart(THIRD, HEIGHT), np.argsort(values)
    axes, marker = chart.axes(), "o" if len(values) <= MOST_MARKERS else ""
    axes.plot(values[order], heights[order], color=ACCENT, marker=marker, ms=4.5, clip_on=False)
    axes.plot(values[:1], heights[:1], color=MARK, marker="o", ms=7, clip_on=False)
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
