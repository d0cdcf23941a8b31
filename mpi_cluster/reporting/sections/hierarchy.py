"""The FCHO hierarchy: its dendrogram, and the curves of dimensions that it compares."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from mpi_cluster.base.arrays import NOISE
from mpi_cluster.reporting.charts import Chart
from mpi_cluster.reporting.colours import Colouring
from mpi_cluster.reporting.markup import Html, figure, section, side_by_side, tag
from mpi_cluster.reporting.stored import Stored
from mpi_cluster.reporting.style import HALF, MUTED, WIDE
from mpi_cluster.storage.contents import StoredHierarchy

# With more than these, a chart is too crowded to read.
MOST_BRANCHES = 30
MOST_CURVES = 200
NAMED_CURVES = 12
HEIGHT = 380


def hierarchy_section(result: Stored, colouring: Colouring) -> str:
    tree = result.hierarchy
    if tree is None:
        return ""
    title = "Family tree"
    if not len(tree.leaves):
        return section(title, tag("p", "No cluster has enough points for its dimensions."))
    width = HALF if len(tree.leaves) <= NAMED_CURVES else WIDE
    figures = [_dendrogram(tree, colouring, width)] if len(tree.leaves) > 1 else []
    figures.append(_curves(tree, colouring, width))
    return section(title, *([side_by_side(*figures)] if width == HALF else figures))


def _dendrogram(tree: StoredHierarchy, colouring: Colouring, width: int) -> Html:
    from scipy.cluster.hierarchy import dendrogram  # slow to import, and seldom needed

    drawn = dendrogram(tree.linkage, MOST_BRANCHES, "lastp", no_plot=True)
    count = len(tree.leaves)
    nodes = drawn["leaves"]
    labels = [tree.leaves[node] if node < count else NOISE for node in nodes]
    names = [
        str(tree.leaves[node]) if node < count else f"({tree.linkage[node - count, 3]:,.0f})"
        for node in nodes
    ]
    colours = colouring.of_labels(labels)
    chart = Chart(width, HEIGHT)
    axes = chart.axes()
    joins = np.stack([drawn["icoord"], drawn["dcoord"]], axis=-1)
    axes.add_collection(LineCollection(list(joins), colors=MUTED, linewidths=1.4))
    places = 5 + 10 * np.arange(len(names))
    axes.scatter(places, np.zeros(len(names)), 90, colours, zorder=3, clip_on=False)
    crowded = max(map(len, names)) * len(names) * 8 > width - 100
    axes.set_xticks(places, names, rotation=40 * crowded, size=12 - 2 * crowded)
    axes.tick_params(axis="x", length=0, pad=9 - 4 * crowded)
    axes.set(xlim=(0, 10 * len(names)), ylim=(0, 1.05 * joins[..., 1].max() or 1))
    axes.set(xlabel="" if crowded else "cluster", ylabel="pass of the merge")
    axes.spines["bottom"].set_visible(False)
    caption = "Clusters that join low down have the same kind of inner structure."
    if count > MOST_BRANCHES:
        caption += f" These are the last merges of {count:,} clusters; (n) is a branch of n."
    return figure(chart.svg(), "The dendrogram.", caption)


def _curves(tree: StoredHierarchy, colouring: Colouring, width: int) -> Html:
    step = -(-len(tree.leaves) // MOST_CURVES)
    labels, dimensions = tree.leaves[::step], tree.dimensions[::step]
    few = len(labels) <= NAMED_CURVES
    colours = colouring.of_labels(labels)
    chart = Chart(width, HEIGHT)
    axes = chart.axes()
    lines = [np.column_stack([tree.q, curve]) for curve in dimensions]
    axes.add_collection(LineCollection(lines, colors=colours, linewidths=2 if few else 0.8))
    axes.margins(x=0)
    axes.autoscale_view()
    axes.set(xlabel="order q", ylabel="dimension Dq")
    axes.grid()
    if few:
        _name_ends(axes, tree, colours)
    caption = (
        "A flat curve is a cluster of even density, and its height is the cluster's dimension."
    )
    if step > 1:
        caption += f" One cluster in {step:,} is drawn."
    return figure(chart.svg(), "The generalised dimensions.", caption)


def _name_ends(axes: Axes, tree: StoredHierarchy, colours: list[str]) -> None:
    """Each curve's label at its right end, moved up where the last one is in the way."""
    low, high = axes.get_ylim()
    ends = (tree.dimensions[:, -1] - low) / (high - low)
    place = -np.inf
    for leaf in np.argsort(ends):
        place = max(ends[leaf], place + 0.042)
        name = str(tree.leaves[leaf])
        axes.text(1.012, place, name, color=colours[leaf], va="center", transform=axes.transAxes)
