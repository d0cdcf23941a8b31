"""Finds the scale of the clusters: thinning keeps large ones in view, and hides small ones."""

from collections.abc import Iterator

import numpy as np

from mpi_cluster.methods.dbscan.automatic.match import THIN, Matcher
from mpi_cluster.methods.dbscan.automatic.sample import Sample
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.index import Index
from mpi_cluster.points.space import Space

ZOOM = 10  # each patch has this many times fewer points
LEAST_SHRINK = 0.8
SETTLED = 0.75  # a clarity that ends the search, if the clusters average:
RESOLVED = 50  # points of the view
PIECE = 1 << 20  # rows tested at once for lying in a patch


def best_scale(cloud: Cloud, space: Space, whole: Sample) -> Matcher:
    """The best of the views of the whole cloud and of ever smaller patches. Collective."""
    matchers = []
    for view in _views(cloud, space, whole):
        matchers.append(Matcher(view, cloud.total / (view.rows * view.thinning)))
        match = matchers[-1].match
        if match.clarity >= SETTLED and len(view) >= RESOLVED * match.outline.count:
            break
    return max(matchers, key=lambda matcher: matcher.match.score)


def _views(cloud: Cloud, space: Space, view: Sample) -> Iterator[Sample]:
    while len(view.gaps):
        yield view
        if view.thinning < THIN:
            return
        patch = _patch(cloud, space, view)
        if patch.total > cloud.total * LEAST_SHRINK:  # mostly copies of a few points
            return
        cloud, view = patch, Sample(patch, space)


def _patch(cloud: Cloud, space: Space, view: Sample) -> Cloud:
    """A ball of the cloud, about a point of middling density."""
    by_density = np.argsort(view.levels[:, -1], kind="stable")
    centre = Index(view.points[by_density[len(view) // 2], None], space, cloud.threads)
    reach = centre.nearest(cloud.sample(view.rows), 1)[0]
    limit = np.quantile(reach, 1 / min(ZOOM, view.thinning), method="lower")
    rows = [
        start + np.flatnonzero(centre.count_within(cloud.points[start : start + PIECE], limit))
        for start in range(0, len(cloud.points) + 1, PIECE)
    ]
    return cloud.part(np.concatenate(rows))
