"""How large the clusters are, and the largest of them as a table."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import FuncFormatter

from mpi_cluster.arrays import Floats, Ints, starts_of
from mpi_cluster.reporting.charts import Chart, compact, label_logarithmic
from mpi_cluster.reporting.colours import Colouring
from mpi_cluster.reporting.markup import (
    Html,
    figure,
    joined,
    percent,
    section,
    shortened,
    table,
    tag,
)
from mpi_cluster.reporting.scene import Stored
from mpi_cluster.reporting.style import ACCENT, WIDE

LISTED = 15
COLUMNS_LISTED = 3
PIECE = 1 << 20


@dataclass(frozen=True)
class Census:
    """Small for any result: n points make fewer than sqrt(2n) different sizes."""

    sizes: Ints  # those that occur, descending
    clusters: Ints  # how many have each
    largest: list[int]  # labels, by descending size

    @classmethod
    def of(cls, result: Stored) -> "Census":
        tally: Counter[int] = Counter()
        leaders: list[tuple[int, int]] = []
        for start in range(0, result.count, PIECE):
            piece = result.clusters.size[start : start + PIECE]
            sizes, clusters = np.unique(piece, return_counts=True)
            tally.update(dict(zip(sizes.tolist(), clusters.tolist(), strict=True)))
            best = np.argsort(-piece, kind="stable")[:LISTED].tolist()
            leaders = sorted(leaders + [(-int(piece[i]), start + i) for i in best])[:LISTED]
        sizes, clusters = np.array(sorted(tally.items(), reverse=True), np.int64).reshape(-1, 2).T
        return cls(sizes, clusters, [label for _, label in leaders])

    @property
    def median(self) -> int:
        """The lower one, for an even count."""
        ranks = np.cumsum(self.clusters)
        return int(self.sizes[np.searchsorted(ranks, ranks[-1] // 2 + 1)])


def sizes_section(result: Stored, census: Census, colouring: Colouring) -> str:
    if not result.count:
        return ""
    spread = (
        f"From {census.sizes[0]:,} points down to {census.sizes[-1]:,}, "
        f"with a median of {census.median:,}."
    )
    if result.count > LISTED:
        chart = figure(_ranked(census).svg(), f"All {result.count:,} clusters by size.", spread)
    else:
        chart = figure(_bars(result, census, colouring).svg(), "Points in each cluster.", spread)
    return section("Sizes", chart if result.count > 1 else "", _table(result, census, colouring))


def _bars(result: Stored, census: Census, colouring: Colouring) -> Chart:
    chart = Chart(WIDE, 230)
    axes = chart.axes()
    colours = [colouring.of_label(label) for label in census.largest]
    axes.bar(range(result.count), np.repeat(census.sizes, census.clusters), 0.7, color=colours)
    axes.set_xticks(range(result.count), map(str, census.largest))
    axes.set(xlabel="cluster", ylabel="points", xlim=(-0.6, max(result.count, 8) - 0.4))
    axes.locator_params(axis="y", integer=True)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: compact(value)))
    axes.grid(axis="y")
    return chart


def _ranked(census: Census) -> Chart:
    chart = Chart(WIDE, 280)
    axes = chart.axes()
    ranks = starts_of(census.clusters) + 1
    sizes = np.append(census.sizes, census.sizes[-1])
    axes.loglog(ranks, sizes, drawstyle="steps-post", color=ACCENT)
    axes.set(xlabel="place by size", ylabel="points", xlim=(1, ranks[-1]))
    axes.set_ylim(sizes[-1] / 1.6, sizes[0] * 1.6)
    label_logarithmic(axes.xaxis)
    label_logarithmic(axes.yaxis)
    axes.grid()
    return chart


def _table(result: Stored, census: Census, colouring: Colouring) -> Html:
    names = [shortened(name, 24) for name in result.column_names[:COLUMNS_LISTED]]
    first = "cluster" if result.count <= LISTED else f"largest {LISTED}"
    heads = [first, "points", "share", *(f"{name}: centre" for name in names)]
    heads += [f"{name}: range" for name in names] if len(names) <= 2 else []
    rows = []
    for label in census.largest:
        size = int(result.clusters.size[label])
        centre, lower, upper = (
            column[label][: len(names)]
            for column in (result.clusters.centroid, result.clusters.lower, result.clusters.upper)
        )
        swatch = tag("span", class_="swatch", style=f"background:{colouring.of_label(label)}")
        rows.append([joined([swatch, str(label)]), f"{size:,}", percent(size, len(result.labels))])
        columns = [_coordinates(each) for each in np.column_stack([centre, lower, upper])]
        rows[-1] += [middle for middle, _, _ in columns]
        rows[-1] += [f"{low} to {high}" for _, low, high in columns] if len(names) <= 2 else []
    return table(heads, rows, "figures")


def _coordinates(values: Floats) -> list[str]:
    """Enough digits to resolve the cluster, however far it lies from the origin."""
    width = np.ptp(values)
    if not 1e-6 < (width or abs(values[0])) < 1e9 or np.abs(values).max() > 1e12:
        return [f"{value:.6g}" for value in values]
    if not width:
        return [f"{value:.10g}" for value in values]
    return [f"{value:z.{max(0, 2 - int(np.floor(np.log10(width))))}f}" for value in values]
