"""Shared neighbours: the clusters at each cohesion, and why one of them was chosen."""

from mpi_cluster.base.arrays import Array, Floats
from mpi_cluster.reporting.charts import Chart, label_logarithmic
from mpi_cluster.reporting.markup import Html, figure, readable, section, side_by_side
from mpi_cluster.reporting.stored import Stored, drawn_value
from mpi_cluster.reporting.style import ACCENT, DASHED, HALF, HIGHLIGHT

HEIGHT = 280


def merging_section(result: Stored) -> str:
    if "rung_cohesion" not in result.found:
        return ""
    rungs, counts, scores = (
        result.found[f"rung_{name}"][:] for name in ("cohesion", "clusters", "score")
    )
    if counts[0] == counts[-1]:
        return ""
    used, best = drawn_value(result, "cohesion"), readable(float(rungs[scores.argmax()]))
    return section(
        "How the clusters merge",
        side_by_side(
            figure(
                _curve(rungs, counts, used, "clusters"),
                "Clusters at each cohesion.",
                "A lower cohesion gives fewer and broader clusters. Where the curve is level, the "
                "same clusters hold over a range.",
            ),
            figure(
                _curve(rungs, scores, used, "score"),
                "The score of each cohesion.",
                "It grows with the number of clusters of like size, and falls as more neighbours "
                f"lie across their borders. Automatic cohesion takes the highest, at {best}.",
            ),
        ),
    )


def _curve(rungs: Floats, heights: Array, used: float, name: str) -> Html:
    chart = Chart(HALF, HEIGHT)
    axes = chart.axes()
    axes.plot(rungs, heights, color=ACCENT, marker="o", ms=4, clip_on=False)
    axes.axvline(used, **DASHED)
    axes.set_title(f"cohesion = {readable(used)}", color=HIGHLIGHT, size=12, loc="right")
    axes.set(xscale="log", xlabel="cohesion", ylabel=name)
    label_logarithmic(axes.xaxis)
    if heights.dtype.kind == "i":
        axes.set_yscale("log")
        label_logarithmic(axes.yaxis)
    else:
        axes.set_ylim(bottom=0)
    axes.grid()
    return chart.svg()
