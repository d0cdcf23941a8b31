"""How large the clusters are, and the largest of them as a table."""

import math

import numpy as np

from mpi_cluster.base.arrays import Floats, starts_of
from mpi_cluster.base.wording import counted
from mpi_cluster.clusters.table import MOST_TABLED_AXES
from mpi_cluster.reporting.charts import Chart, label_counts, label_logarithmic
from mpi_cluster.reporting.colours import Colouring
from mpi_cluster.reporting.markup import (
    Html,
    figure,
    fragment,
    percent,
    section,
    shortened,
    swatch,
    table,
    tag,
)
from mpi_cluster.reporting.rows import values_at
from mpi_cluster.reporting.size_summary import LARGEST_LISTED, SizeSummary
from mpi_cluster.reporting.stored import Stored
from mpi_cluster.reporting.style import ACCENT, WIDE
from mpi_cluster.reporting.values import spans_as_texts, value_texts, with_zone

COLUMNS_LISTED = 3  # of many; a few are all listed


def sizes_section(result: Stored, summary: SizeSummary, colouring: Colouring) -> str:
    if not summary.count:
        return ""
    listing = _table(result, summary, colouring)
    if empty := result.count - summary.count:
        listing = fragment(
            [listing, tag("p", f"Not shown: {counted(empty, 'cluster')} with no row.")]
        )
    largest, smallest = summary.sizes[[0, -1]].tolist()
    if summary.count == 1:
        return section("Sizes", listing)
    if largest == smallest:
        return section("Sizes", tag("p", f"Each has {counted(largest, 'point')}."), listing)
    caption = f"From {largest:,} points down to {smallest:,}"
    if summary.count <= LARGEST_LISTED:
        chart, title = _bars(summary, colouring), "Points in each cluster."
    else:
        chart, title = _ranked(summary), f"All {summary.count:,} clusters by size."
        caption += f", with a median of {summary.median:,}"
    return section("Sizes", figure(chart.svg(), title, f"{caption}."), listing)


def _bars(summary: SizeSummary, colouring: Colouring) -> Chart:
    chart = Chart(WIDE, 230)
    axes = chart.axes()
    colours = colouring.of_labels(summary.largest)
    axes.bar(range(summary.count), np.repeat(summary.sizes, summary.clusters), 0.7, color=colours)
    axes.set_xticks(range(summary.count), map(str, summary.largest))
    axes.set(xlabel="cluster", ylabel="points", xlim=(-0.6, max(summary.count, 8) - 0.4))
    label_counts(axes.yaxis)
    axes.grid(axis="y")
    return chart


def _ranked(summary: SizeSummary) -> Chart:
    chart = Chart(WIDE, 280)
    axes = chart.axes()
    ranks = starts_of(summary.clusters) + 1
    sizes = np.append(summary.sizes, summary.sizes[-1])
    axes.loglog(ranks, sizes, drawstyle="steps-post", color=ACCENT)
    axes.set(xlabel="place by size", ylabel="points", xlim=(1, ranks[-1]))
    axes.set_ylim(sizes[-1] / 1.6, sizes[0] * 1.6)
    label_logarithmic(axes.xaxis)
    label_logarithmic(axes.yaxis)
    axes.grid()
    return chart


def label_column(result: Stored, labels: list[int], colouring: Colouring) -> list[str]:
    """The head and the cells that name the largest clusters in a table."""
    head = (
        "cluster"
        if len(labels) < LARGEST_LISTED or result.count == LARGEST_LISTED
        else f"largest {LARGEST_LISTED}"
    )
    swatches = map(swatch, colouring.of_labels(labels))
    return [head, *map(fragment, zip(swatches, map(str, labels), strict=True))]


def _table(result: Stored, summary: SizeSummary, colouring: Colouring) -> Html:
    labels, clusters = summary.largest, result.clusters
    sizes = [int(clusters.size[label]) for label in labels]
    columns = [
        label_column(result, labels, colouring),
        ["points", *(f"{size:,}" for size in sizes)],
        ["share", *(percent(size, result.points) for size in sizes)],
    ]
    if clusters.group is not None:
        zone = result.zones.get("group")
        columns.append(
            [with_zone("group", zone), *value_texts(values_at(clusters.group, labels), zone)]
        )
    if clusters.first_time is not None and clusters.last_time is not None:
        times = values_at(clusters.first_time, labels), values_at(clusters.last_time, labels)
        firsts, lasts = spans_as_texts(*times, result.time_zone)
        columns += [[with_zone("first", result.time_zone), *firsts], ["last", *lasts]]
    corners = (clusters.centroid, clusters.lower, clusters.upper)
    listed = MOST_TABLED_AXES if len(result.column_names) <= MOST_TABLED_AXES else COLUMNS_LISTED
    boxes = np.array([[each[label, :listed] for label in labels] for each in corners])
    for axis, name in enumerate(result.column_names[:listed]):
        centres, lowers, uppers = _coordinates(boxes[..., axis])
        columns.append([f"{shortened(name, 20)}: centre", *centres])
        if len(result.column_names) < COLUMNS_LISTED and clusters.first_time is None:
            columns.append(["range", *map("{} to {}".format, lowers, uppers)])
    heads, *rows = zip(*columns, strict=True)
    return table(heads, rows, "figures")


def _coordinates(boxes: Floats) -> list[list[str]]:
    """With enough digits to resolve a typical cluster, however far it lies from the origin."""
    width = np.median(np.ptp(boxes, axis=0))
    plain = 1e-6 < width < 1e9 and np.abs(boxes).max() < 1e12
    form = f"z.{max(0, 2 - math.floor(math.log10(width)))}f" if plain else ".7g"
    return [[format(value, form) for value in row] for row in boxes]
