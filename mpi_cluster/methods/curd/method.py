"""Ma et al., "A fast clustering algorithm based on reference and density" (2003).

A few thousand *references* stand for the points: the centres of balls that hold many of them.
Touching balls make a cluster. Every rank holds all the references and scans only its own rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import ClassVar

from mpi_cluster.base.arrays import NOISE, Array, Floats
from mpi_cluster.base.parameters import AUTO, POSITIVE, Kind, number, one_of, parameter
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.errors import UserError
from mpi_cluster.methods.base import Method
from mpi_cluster.methods.curd.linking import connect, natural_threshold
from mpi_cluster.methods.curd.radius import fewest_candidates, natural_radius, widened
from mpi_cluster.methods.curd.scan import Candidates, Scanner, TooManyCandidates
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.extent import Extent, extent_of
from mpi_cluster.points.index import Index
from mpi_cluster.points.neighbourhoods import Neighbourhoods

MAX_CANDIDATES = 2_000_000

_SCANS = number("a whole number from 1 to 100", lambda value: value in range(1, 101))


@dataclass(kw_only=True, eq=False, repr=False)
class Curd(Method):
    name: ClassVar[str] = "curd"

    radius: float | str = parameter(
        AUTO | number("a number from 1e-150 to 1e150", lambda value: 1e-150 <= value <= 1e150),
        "How far a candidate reaches. auto is 1/75 of the extent: more for sparse points or many "
        "columns, less for many small clusters.",
        "auto",
    )
    threshold: float | str = parameter(
        one_of("auto", "paper") | POSITIVE,
        "The points in reach that make a candidate a reference. auto is half the typical "
        "number, or less where that is safe; paper is rows / candidates.",
        "auto",
    )
    iterations: int = parameter(
        Kind(_SCANS.description, _SCANS.accepts, int),
        "The number of scans. Between two, each candidate moves to the mean of its points.",
        4,
    )

    def cluster(self, cloud: Cloud) -> Clustering:
        log = cloud.log
        with log.stage("index"):
            index = Index(cloud.points, threads=cloud.threads)
        with log.stage("choose"):
            extent = extent_of(cloud)
            extent.check_scale()
            around = cache(partial(Neighbourhoods.of, cloud, index))
            radius = self._radius(cloud, index, extent, around)
        with log.stage("scan"):
            scanner, candidates = self._find_candidates(cloud, index, extent, radius)
        with log.stage("link"):
            threshold = self._threshold(candidates, cloud, around)
            clusters = connect(candidates, threshold, cloud.threads)
            dense = clusters != NOISE
        with log.stage("label"):
            labels = scanner.label(candidates.places[dense], clusters[dense])
        if not dense.any():
            log.warn(
                f"Every point is noise: no candidate has more than {candidates.counts.max():,} "
                f"points in reach, and threshold is {threshold:g}. Lower it, or raise radius."
            )
        log.counts["points"] = len(labels)
        return Clustering(
            labels,
            int(clusters.max()) + 1,
            chosen={"radius": candidates.radius, "threshold": threshold},
            found=_found(candidates, clusters, cloud.scale),
            labelled=("reference_labels",),
        )

    def bytes_per_point(self, dims: int, itemsize: int, ranks: int) -> float:
        # The tree's copy of a point, its share of the nodes and their sums, and rows and labels.
        return dims * (itemsize + 3) + 20

    def _radius(
        self, cloud: Cloud, index: Index, extent: Extent, around: Callable[[], Neighbourhoods]
    ) -> float:
        if isinstance(self.radius, str):
            return natural_radius(extent, around())
        if cloud.total > MAX_CANDIDATES < fewest_candidates(cloud, index, self.radius):
            raise _too_small(cloud, index, extent, self.radius)
        return self.radius

    def _find_candidates(
        self, cloud: Cloud, index: Index, extent: Extent, radius: float
    ) -> tuple[Scanner, Candidates]:
        while True:
            scanner = Scanner(cloud, index, extent.lower, radius, MAX_CANDIDATES)
            try:
                candidates = scanner.scan(scanner.first_places())
                for _ in range(self.iterations - 1):
                    candidates = scanner.scan(candidates.means)
                return scanner, candidates
            except TooManyCandidates:
                if self.radius != "auto":
                    raise _too_small(cloud, index, extent, radius) from None
                radius = widened(cloud, index, 1.5 * radius, MAX_CANDIDATES)

    def _threshold(
        self, candidates: Candidates, cloud: Cloud, around: Callable[[], Neighbourhoods]
    ) -> float:
        if not isinstance(self.threshold, str):
            return self.threshold
        if self.threshold == "paper":
            return cloud.total / len(candidates.counts)
        return natural_threshold(candidates, around(), cloud.threads)


def _too_small(cloud: Cloud, index: Index, extent: Extent, radius: float) -> UserError:
    start = max(1.5 * radius, natural_radius(extent, Neighbourhoods.of(cloud, index)) / 100)
    return UserError(
        f"radius {radius:g} makes more than {MAX_CANDIDATES:,} candidates, which is the limit. "
        f"Use radius {widened(cloud, index, start, MAX_CANDIDATES):.3g} or more, or method dbscan."
    )


def _found(candidates: Candidates, clusters: Array, scale: Floats | None) -> dict[str, Array]:
    dense = clusters != NOISE
    places = candidates.places if scale is None else candidates.places / scale
    return {
        "candidates": places,
        "candidate_counts": candidates.counts,
        "references": places[dense],
        "reference_counts": candidates.counts[dense],
        "reference_labels": clusters[dense],
    }
