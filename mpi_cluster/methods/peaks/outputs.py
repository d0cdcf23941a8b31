"""From the peaks that stand to what users get: labels, strengths and a row for each cluster."""

from dataclasses import replace

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Floats, Ints, even_starts, label_type
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.table import drop_small
from mpi_cluster.domain.merge import least_of_each, number_in_order
from mpi_cluster.kernels.base.labels import look_up
from mpi_cluster.kernels.peaks.levels import strengths_of
from mpi_cluster.methods.hdbscan.condensed import NO_ROW
from mpi_cluster.methods.peaks.background import Background
from mpi_cluster.methods.peaks.climbing import Ascent
from mpi_cluster.methods.peaks.limits import Limits
from mpi_cluster.methods.peaks.summits import Summits
from mpi_cluster.methods.peaks.terrain import Terrain
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.order import Ranking
from mpi_cluster.parallel.route import Route
from mpi_cluster.points.extra_axes import measured_layout

COLUMNS = ("peak_prominence", "peak_margin", "peak_reach")
SPECTRUM = "all_prominences"
MOST_IN_SPECTRUM = 4096  # more than a chart can show, and every rank holds them


def clustering_of(background: Background, least: int) -> Clustering:
    """Clusters of under `least` rows become noise. Collective."""
    summits, terrain = background.summits, background.summits.terrain
    domain, cloud, local = terrain.domain, terrain.domain.cloud, terrain.index.local
    with cloud.log.stage("ascend"):
        ascent = Ascent.of(background)
    with cloud.log.stage("label"):
        limits, peaks = Limits.of(background, ascent), ascent.peaks
        del ascent
        places = local.by_row(limits.places)
        numbers, count = _numbered(terrain, peaks, places)
        labels = domain.to_rows(look_up(places, numbers, 0, cloud.threads))
        del places
        by_position = limits.places, terrain.levels, local.rows
        strengths = domain.to_rows(strengths_of(*by_position, limits.tops, limits.limits))
        clustering = Clustering(labels, count, by_row={"probabilities": strengths})
        clustering.found, clustering.labelled = {"numbers": numbers}, ("numbers",)
        clustering = drop_small(cloud, clustering, least)
        own = np.searchsorted(peaks, summits.numbers[summits.held])
        table = _table(
            summits, limits.limits[own], clustering.found["numbers"][own], clustering.count
        )
    return replace(
        clustering,
        tables={"method": table},
        facts={"background": background.is_found},
        found={},
        labelled=(),
        layout=measured_layout(domain.layout, domain.space.measured(cloud.dims)),
    )


def described(clustering: Clustering, terrain: Terrain) -> Clustering:
    """With what a result tells of its terrain. Collective."""
    with terrain.domain.cloud.log.stage("select"):
        parts, prominences = spectrum(terrain)
    return replace(
        clustering,
        chosen={"neighbours": terrain.neighbours},
        facts=clustering.facts | {"parts": parts} | terrain.relief.facts,
        found={SPECTRUM: prominences},
    )


def spectrum(terrain: Terrain) -> tuple[int, Floats]:
    """The peaks that stand at any prominence, and the greatest prominences of the others, falling.

    Where branches meet, all but the highest end. Collective.
    """
    tree, prominence = terrain.tree, terrain.relief.prominence(terrain)
    nodes, highest = tree.children, tree.over_children(prominence, "max")
    is_highest = prominence == tree.of_parent(highest, 0)
    tied = np.maximum(tree.over_children(is_highest) - 1, 0)
    ended = np.append(
        prominence[nodes[~is_highest[nodes]]], highest[tree.held].repeat(tied[tree.held])
    )
    parts = 1 + tree.comm.total(int(np.isinf(ended).sum()))
    return parts, _greatest(tree.comm, ended[ended < np.inf], MOST_IN_SPECTRUM)


def _greatest(comm: Comm, values: Floats, count: int) -> Floats:
    """So many of all ranks' values, falling. None is negative, so their bits have their order."""
    bits = np.sort(np.abs(values).view(np.int64))[-count:]
    ranking = Ranking(comm, bits)
    least = ranking.at(ranking.total - count) if ranking.total > count else 0
    above = np.sort(comm.concatenate(bits[bits > least]))[::-1]
    return np.append(above, np.full(min(ranking.total, count) - len(above), least)).view(np.float64)


def _numbered(terrain: Terrain, peaks: Ints, places: Array) -> tuple[Array, int]:
    """By place, the labels, in order of the clusters' first rows; and their count."""
    domain, cloud = terrain.domain, terrain.domain.cloud
    firsts = np.full(len(peaks) + 1, len(places), np.int32)
    np.minimum.at(firsts, places, np.arange(len(places), dtype=np.int32))
    rows, present = np.full(len(peaks), NO_ROW), firsts[:-1] < len(places)
    rows[present] = domain.global_rows(firsts[:-1][present])
    rows = least_of_each(cloud.comm, peaks, rows)
    numbers, count = number_in_order(cloud.comm, cloud.starts, rows[rows != NO_ROW])
    labels = np.full(len(firsts), NOISE, label_type(count))
    labels[:-1][rows != NO_ROW] = numbers
    return labels, count


def _table(summits: Summits, limits: Floats, labels: Array, count: int) -> dict[str, Array]:
    """This rank's slice, in order of label, from the `limits` and `labels` of the held peaks."""
    terrain, comm, kept = summits.terrain, summits.terrain.tree.comm, labels != NOISE
    route = Route.to_holders(comm, even_starts(count, comm.size), labels[kept])
    order = np.argsort(route.forward(labels[kept]))
    prominence = terrain.relief.prominence(terrain)[summits.held]
    columns = prominence, summits.margin[summits.held], terrain.relief.reach(limits)
    return {
        name: route.forward(column[kept])[order]
        for name, column in zip(COLUMNS, columns, strict=True)
    }
