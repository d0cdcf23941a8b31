"""The reasons for which the tested peaks may not be the true clusters. All here is collective."""

import math

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Floats
from mpi_cluster.clusters.clarity import Doubt, confidence
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.methods.peaks.background import Background
from mpi_cluster.methods.peaks.density import Density
from mpi_cluster.methods.peaks.summits import Summits
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.weights import summable

SPECK = 0.01  # of the clustered points: so few, beside one cluster, are no division of them
SHARE_BITS = 40  # ranks add shares as integers

NOTHING = Doubt(
    1,
    "The points have no clear structure of separate clusters. Check the columns and their scale; "
    "or, to cut them up all the same, use method peaks with a small prominence.",
)
ALONE = Doubt(
    0.5,
    "Only one dense part stands out, so the noise may be just its tail. If the columns are "
    "skewed, try their logarithms.",
)


def doubts_of(cloud: Cloud, summits: Summits, clustering: Clustering) -> list[Doubt]:
    """Of the `clustering` that was made of the `summits`."""
    terrain, tree = summits.terrain, summits.terrain.tree
    backgrounds = Background.of(summits).levels[summits.held]
    if clustering.count < 2:
        stands_out = clustering.count and clustering.facts["background"]
        return [ALONE if stands_out else NOTHING]
    held, whole = summits.held, max(terrain.index.total, 1)
    shares = tree.mass[held] / whole  # of all points, that are above each peak's saddle
    above = _sum(cloud, shares)

    def mean(by_peak: Floats) -> float:
        return _sum(cloud, shares * by_peak) / above if above else 0

    margins = _split_margins(summits)
    # A group's only peak is parted from nothing, so chance cannot have cut it off.
    by_chance = np.where(tree.birth[held] < np.inf, 1 - confidence(margins[held]), 0)
    members = _share_clustered(cloud, clustering.labels)
    doubts = [
        Doubt(
            mean(by_chance),
            "Some peaks are barely beyond chance, so one cluster may be cut into several. To "
            "merge them, use method peaks with a prominence, or with more neighbours.",
        ),
        Doubt(
            _merged(cloud, summits, margins, members) if summits.tested else 0,
            "Some clusters hold lesser peaks that chance could just explain, so several may be "
            "merged into one. To part them, use method peaks with a list of prominences.",
        ),
    ]
    if isinstance(density := terrain.relief, Density):
        depths = np.maximum((backgrounds - summits.tops[held]) * density.step, density.scatter)
        doubts += [
            Doubt(  # a point under its saddle could as well belong to the next peak
                max(1 - above / members, 0) / 2 if members else 0,
                "The clusters touch, so the points between them could belong to either. "
                "For the surer ones, add probability to output.columns.",
            ),
            Doubt(  # chance moves the edge, and some of the points within it are background
                mean(np.nan_to_num(np.minimum(density.scatter / depths + np.exp(-depths), 1))),
                "The clusters are faint beside the background, so their edges are uncertain and "
                "some may be missed. If you know their size, use dbscan with that as eps.",
            ),
        ]
    return doubts


def speck_beside_one(cloud: Cloud, sizes: Array) -> Doubt:
    """From this rank's slice of the sizes of at least two clusters."""
    total = cloud.comm.total(int(sizes.sum()))
    rest = 1 - cloud.comm.most(int(sizes.max(initial=0))) / total
    return Doubt(
        1 - float(confidence(rest / SPECK)),
        f"One cluster has all but {rest:.2%} of the clustered points. To look inside it, use "
        "method peaks with a small prominence, or cluster its rows alone.",
    )


def _split_margins(summits: Summits) -> Floats:
    """By node, its margin or that of its surest sibling: a split is as sure as its lesser side."""
    tree, margin = summits.terrain.tree, summits.margin
    children = np.arange(max(tree.held.start, 1), len(margin))

    def best_child(nodes: Array) -> Floats:
        best = np.zeros(len(margin))
        np.maximum.at(best, tree.parent[nodes], margin[nodes])
        return np.asarray(tree.agreed(best, "max")[tree.parent])

    is_best = margin == best_child(children)
    alone = is_best & (tree.over_children(is_best.astype(np.int64))[tree.parent] == 1)
    return np.where(alone, best_child(children[~is_best[children]]), margin)


def _merged(cloud: Cloud, summits: Summits, margins: Floats, members: float) -> float:
    """The share of the clustered points in lesser peaks, each as likely as it is near the bar."""
    terrain, tree = summits.terrain, summits.terrain.tree
    nodes = np.arange(max(tree.held.start, 1), len(margins))
    nodes = nodes[~summits.standing[nodes] & (margins[nodes] == summits.margin[nodes])]
    # The bar is set where chance reaches now and then, so what stays under it counts for little.
    shares = tree.mass[nodes] / max(terrain.index.total, 1) * confidence(margins[nodes]) ** 2
    expected = _sum(cloud, shares)
    return expected / (expected + members) if expected else 0


def _share_clustered(cloud: Cloud, labels: Array) -> float:
    masses, _ = summable(cloud)
    if masses is None:
        return cloud.comm.total(int(np.count_nonzero(labels != NOISE))) / cloud.total
    members, total = cloud.comm.sum(np.array([masses[labels != NOISE].sum(), masses.sum()]))
    return float(members / max(total, 1))


def _sum(cloud: Cloud, shares: Floats) -> float:
    parts = np.ldexp(shares, SHARE_BITS).astype(np.int64)
    return math.ldexp(cloud.comm.total(int(parts.sum())), -SHARE_BITS)
