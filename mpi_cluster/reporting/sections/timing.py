"""Where the time went, and how evenly the ranks shared the work."""

import numpy as np
from matplotlib.axes import Axes

from mpi_cluster.base.arrays import Array, even_starts
from mpi_cluster.base.wording import counted, in_bytes
from mpi_cluster.reporting.charts import Chart, label_counts
from mpi_cluster.reporting.colours import PALETTE
from mpi_cluster.reporting.markup import (
    Html,
    figure,
    fragment,
    percent,
    section,
    side_by_side,
    swatch,
    table,
    tag,
    tiles,
)
from mpi_cluster.reporting.style import ACCENT, HALF
from mpi_cluster.storage.contents import Run

MOST_BARS = 64
HALO = PALETTE[1]
STAGE_COLOURS = (*PALETTE, "#9db8e8", "#f7c391", "#9ad3b4", "#eba3ae")


def timing_section(run: Run) -> Html:
    threads = counted(int(run.threads.max()), "thread")
    figures = [
        (f"{_seconds(run.seconds.sum(axis=1).max())} s", "input to result"),
        (f"{run.ranks:,}", f"{'rank' if run.ranks == 1 else 'ranks'} of {threads}"),
        (in_bytes(run.peak_memory.max()), "peak per rank"),
    ]
    if run.ranks == 1:
        return section("Time and balance", tiles(figures), _stages(run))
    if run.points.any():
        figures += [
            (f"{run.points.max() / run.points.mean():.2f}", "fullest rank over mean"),
            (percent(run.halo.sum(), run.points.sum()), "halo share"),
        ]
    figures.append((in_bytes(run.bytes_sent.sum()), "sent between ranks"))
    charts = side_by_side(_time_chart(run), _load_chart(run))
    return section("Time and balance", tiles(figures), charts, _stages(run))


def _stages(run: Run) -> Html:
    slowest = run.seconds.max(axis=0, initial=0)
    heads = ["stage", "", "seconds", "CPU seconds"]
    columns = [slowest, run.cpu_seconds.sum(axis=0)]
    if run.ranks > 1:
        heads[2:] = ["slowest rank, s", "mean, s", "fastest, s", "CPU of all, s"]
        columns[1:1] = [run.seconds.mean(axis=0), run.seconds.min(axis=0)]
    rows = []
    for place, stage in enumerate(run.stages):
        length = 300 * slowest[place] / (slowest.max() or 1)
        bar = tag("div", class_="bar", style=f"width:{length:.0f}px;background:{_colour(place)}")
        name = fragment([swatch(_colour(place)), stage])
        rows.append([name, bar, *(f"{each[place]:.3f}" for each in columns)])
    return table(heads, rows, "figures")


def _time_chart(run: Run) -> Html:
    chart = Chart(HALF, 280)
    axes = chart.axes()
    _stack(axes, run.seconds, [_colour(place) for place in range(len(run.stages))])
    axes.set_ylabel("seconds")
    caption = "In the colours of the table. A stage includes waiting for other ranks."
    return figure(chart.svg(), "Time by rank.", caption + _grouping(run, "slowest"))


def _load_chart(run: Run) -> Html:
    chart = Chart(HALF, 280)
    axes = chart.axes()
    _stack(axes, np.column_stack([run.points, run.halo]), [ACCENT, HALO])
    axes.set_ylabel("points")
    label_counts(axes.yaxis)
    caption = "Its own in blue, and in orange any halo: the copies of its neighbours' points."
    return figure(chart.svg(), "Points by rank.", caption + _grouping(run, "fullest"))


def _stack(axes: Axes, parts: Array, colours: list[str]) -> None:
    """A stacked bar for each rank, or for the highest of each group of them."""
    starts = even_starts(len(parts), min(len(parts), MOST_BARS))
    groups = np.split(parts, starts[1:-1])
    tops = np.cumsum([group[group.sum(axis=1).argmax()] for group in groups], axis=1)
    # One outline per colour, which drops to zero between the bars, is far quicker than bars.
    gaps = 0.12 * np.diff(starts)
    edges = np.column_stack([starts[:-1] + gaps, starts[1:] - gaps]).ravel() - 0.5
    for heights, colour in reversed(list(zip(tops.T, colours, strict=True))):
        steps = np.column_stack([heights, np.zeros(len(heights))]).ravel()[:-1]
        axes.stairs(steps, edges, fill=True, color=colour, linewidth=0)
    axes.set(xlabel="rank", xlim=(-0.5, len(parts) - 0.5), ylim=(0, None))
    axes.locator_params(axis="x", integer=True, nbins=8)
    axes.grid(axis="y")


def _grouping(run: Run, which: str) -> str:
    size = -(-run.ranks // MOST_BARS)
    return f" Each bar is the {which} of up to {size:,} ranks." if size > 1 else ""


def _colour(stage: int) -> str:
    return STAGE_COLOURS[stage % len(STAGE_COLOURS)]


def _seconds(value: float) -> str:
    return f"{value:.2f}" if value < 10 else f"{value:,.0f}"
