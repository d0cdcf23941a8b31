"""The reasons for which the tested peaks may not be the true clusters. All here is collective."""

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array
from mpi_cluster.clusters.clarity import Doubt, confidence
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.methods.peaks.background import Background
from mpi_cluster.methods.peaks.density import Density
from mpi_cluster.methods.peaks.summits import Rival
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.weights import summable

RIVALRY = 8  # a rival counts for half if it scores 8% less, as the next number often does
SPECK = 0.01  # of the clustered points: so few, beside one cluster, are no division of them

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


def doubts_of(cloud: Cloud, background: Background, clustering: Clustering) -> list[Doubt]:
    """Of the `clustering` that was made of the peaks in the `background`."""
    if clustering.count < 2:
        return [ALONE if clustering.count and background.is_found else NOTHING]
    summits, members = background.summits, _share_clustered(cloud, clustering.labels)
    merged = summits.merged if summits.tested else 0
    doubts = [
        Doubt(
            summits.cut,
            "Some peaks are barely beyond chance, so one cluster may be cut into several. To "
            "merge them, use method peaks with a prominence, or with more neighbours.",
        ),
        Doubt(
            merged / (merged + members) if merged else 0,
            "Some clusters hold lesser peaks that chance could just explain, so several may be "
            "merged into one. To part them, use method peaks with a list of prominences.",
        ),
    ]
    if summits.rivals:
        rivalries = (_of_rival(each, summits.count) for each in summits.rivals)
        doubts.append(max(rivalries, key=lambda each: each.share))
    if isinstance(density := summits.terrain.relief, Density):
        depths = (background.levels - summits.tops)[summits.held] * density.step
        depths = np.maximum(depths, density.scatter)
        doubts += [
            Doubt(  # a point under its saddle could as well belong to the next peak
                max(1 - summits.above / members, 0) / 2 if members else 0,
                "The clusters touch, so the points between them could belong to either. "
                "For the surer ones, add probability to output.columns.",
            ),
            Doubt(  # chance moves the edge, and some of the points within it are background
                summits.mean(
                    np.nan_to_num(np.minimum(density.scatter / depths + np.exp(-depths), 1))
                ),
                "The clusters are faint beside the background, so their edges are uncertain and "
                "some may be missed. If you know their size, use dbscan with that as eps.",
            ),
        ]
    return doubts


def _of_rival(rival: Rival, count: int) -> Doubt:
    differing = abs(rival.count - count) / max(rival.count, count)
    return Doubt(
        differing * min(rival.score, 1) ** RIVALRY,
        f"With {rival.neighbours} neighbours, {rival.count:,} clusters show about as well. To "
        "compare them, use method peaks with that number.",
    )


def speck_beside_one(cloud: Cloud, sizes: Array) -> Doubt:
    """From this rank's slice of the sizes of at least two clusters."""
    total = cloud.comm.total(int(sizes.sum()))
    rest = 1 - cloud.comm.most(int(sizes.max(initial=0))) / total
    return Doubt(
        1 - float(confidence(rest / SPECK)),
        f"One cluster has all but {rest:.2%} of the clustered points. To look inside it, use "
        "method peaks with a small prominence, or cluster its rows alone.",
    )


def _share_clustered(cloud: Cloud, labels: Array) -> float:
    masses, _ = summable(cloud)
    if masses is None:
        return cloud.comm.total(int(np.count_nonzero(labels != NOISE))) / cloud.total
    members, total = cloud.comm.sum(np.array([masses[labels != NOISE].sum(), masses.sum()]))
    return float(members / max(total, 1))
