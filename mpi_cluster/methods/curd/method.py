"""Ma et al., "A fast clustering algorithm based on reference and density" (2003).

A few thousand *references* stand for the points: the centres of balls that hold many of them.
Touching balls make a cluster. Each rank scans one block of space, and holds a share of the
references.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

from mpi_cluster.base.arrays import NOISE, Array, Floats, Ints
from mpi_cluster.base.parameters import AUTO, COUNT, POSITIVE, Kind, number, one_of, parameter
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.table import drop_small
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.errors import UserError
from mpi_cluster.kernels.points.hashing import point_keys
from mpi_cluster.methods.base import Method
from mpi_cluster.methods.curd.islands import radius_for_islands
from mpi_cluster.methods.curd.radius import fewest_candidates, natural_radius, widened
from mpi_cluster.methods.curd.scan import Candidates, Scanner, TooManyCandidates, leading_rows
from mpi_cluster.methods.curd.threshold import natural_limits
from mpi_cluster.methods.curd.touching import Touching
from mpi_cluster.neighbours.neighbourhoods import Neighbourhoods
from mpi_cluster.neighbours.tree import TreeIndex
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.extent import Extent, extent_of
from mpi_cluster.points.space import EUCLIDEAN

MAX_CANDIDATES = 2_000_000  # so that a radius far too small is refused before memory runs out

_SCANS = number("a whole number from 1 to 100", lambda value: value in range(1, 101))


@dataclass(kw_only=True, eq=False, repr=False)
class Curd(Method):
    name: ClassVar[str] = "curd"
    drops_small_itself: ClassVar[bool] = True

    min_cluster_size: int | str = parameter(  # type: ignore[assignment]
        COUNT | AUTO,
        "Smaller clusters become noise. auto drops patches of noise if threshold is auto too, and "
        "is otherwise 1.",
        "auto",
    )
    radius: float | str = parameter(
        AUTO | number("a number from 1e-150 to 1e150", lambda value: 1e-150 <= value <= 1e150),
        "How far a candidate reaches. auto is 1/75 of the extent: more for sparse points, sparse "
        "clusters or many columns, less for many small clusters.",
        "auto",
    )
    threshold: float | str = parameter(
        one_of("auto", "paper") | POSITIVE,
        "The points in reach that make a candidate a reference. auto is half the typical "
        "number, or less where that is safe. paper is rows / candidates.",
        "auto",
    )
    iterations: int = parameter(
        Kind(_SCANS.description, _SCANS.accepts, int),
        "The number of scans. Between two, each candidate moves to the mean of its points.",
        4,
    )

    def cluster(self, cloud: Cloud) -> Clustering:
        log, domain = cloud.log, Domain(cloud, EUCLIDEAN)
        with log.stage("index"):
            index = TreeIndex(domain)
        with log.stage("choose"):
            extent = extent_of(cloud)
            extent.check_scale()
            keys, around = point_keys(domain.points, cloud.threads), None
            if "auto" in (self.radius, self.threshold):
                around = Neighbourhoods.of(domain, index, keys)
            leading = leading_rows(keys, cloud.total)
            del keys
            radius = self._radius(domain, index, around)
        with log.stage("scan"):
            while not (found := self._scan(domain, index, extent, radius, leading)):
                if self.radius != "auto":
                    raise _too_small(domain, index, radius)
                radius = widened(cloud, index, 1.5 * radius, MAX_CANDIDATES)
        clustering, candidates, touching = self._linked(domain, *found, around, extent)
        if self.radius == self.threshold == self.min_cluster_size == "auto" and clustering.count:
            with log.stage("choose"):
                wider = _wider_radius(clustering, candidates, touching, extent)
            with log.stage("scan"):
                found = self._scan(domain, index, extent, wider, leading) if wider else None
            if found:
                second = self._linked(domain, *found, around, extent)[0]
                clustering = second if second.count > clustering.count else clustering
        return replace(clustering, found={}, labelled=(), tables={"method": clustering.found})

    def _linked(
        self,
        domain: Domain,
        scanner: Scanner,
        candidates: Candidates,
        around: Neighbourhoods | None,
        extent: Extent,
    ) -> tuple[Clustering, Candidates, Touching]:
        cloud, log, radius = domain.cloud, domain.cloud.log, candidates.radius
        with log.stage("link"):
            touching = Touching(candidates)
            threshold, speck = self.threshold, 1
            if around and threshold == "auto":
                threshold, speck = natural_limits(candidates, touching, around, extent, cloud.total)
            elif isinstance(threshold, str):  # the paper's
                threshold = cloud.total / candidates.places.total
            least = speck if isinstance(self.min_cluster_size, str) else self.min_cluster_size
            clusters, count = touching.clusters(threshold)
            dense = clusters != NOISE
        with log.stage("label"):
            labels = scanner.label(candidates.places.points[dense], clusters[dense])
            clustering = Clustering(
                labels,
                count,
                chosen={"radius": radius, "threshold": threshold, "min_cluster_size": least},
                found=_found(candidates, clusters, cloud.scale),
                labelled=("reference_labels",),
                layout=domain.layout,
            )
            clustering = drop_small(cloud, clustering, least)
        if not count:
            fullest = cloud.comm.most(int(candidates.counts.max(initial=0)))
            log.warn(
                f"Every point is noise: no candidate has more than {fullest:,} "
                f"points in reach, and threshold is {threshold:g}. Lower it, or raise radius."
            )
        return clustering, candidates, touching

    def bytes_per_point(self, dims: int, itemsize: int, ranks: int) -> float:
        # The tree's copy of a point, its share of the nodes and their sums, and rows and labels.
        return dims * (itemsize + 3) + 20 + (dims * itemsize + 8 if ranks > 1 else 0)

    def _radius(self, domain: Domain, index: TreeIndex, around: Neighbourhoods | None) -> float:
        cloud = domain.cloud
        if isinstance(self.radius, str):
            assert around is not None
            return natural_radius(cloud, around)
        if cloud.total > MAX_CANDIDATES < fewest_candidates(cloud, index, self.radius):
            raise _too_small(domain, index, self.radius)
        return self.radius

    def _scan(
        self, domain: Domain, index: TreeIndex, extent: Extent, radius: float, leading: Ints
    ) -> tuple[Scanner, Candidates] | None:
        """None if the candidates are too many."""
        scanner = Scanner(domain, index.local, extent.lower, radius, MAX_CANDIDATES)
        try:
            return scanner, scanner.candidates(self.iterations, leading)
        except TooManyCandidates:
            return None


def _wider_radius(
    clustering: Clustering, candidates: Candidates, touching: Touching, extent: Extent
) -> float | None:
    threshold, least = clustering.chosen["threshold"], clustering.chosen["min_cluster_size"]
    kept = candidates.counts >= threshold
    kept[kept] = clustering.found["reference_labels"] != NOISE
    return radius_for_islands(candidates, touching.sizes(threshold, kept) > 0, ~kept, least, extent)


def _too_small(domain: Domain, index: TreeIndex, radius: float) -> UserError:
    cloud = domain.cloud
    natural = natural_radius(cloud, Neighbourhoods.of(domain, index))
    start = max(1.5 * radius, natural / 100)
    return UserError(
        f"radius {radius:g} makes more than {MAX_CANDIDATES:,} candidates, which is the limit. "
        f"Use radius {widened(cloud, index, start, MAX_CANDIDATES):.3g} or more, or method dbscan."
    )


def _found(candidates: Candidates, clusters: Array, scale: Floats | None) -> dict[str, Array]:
    dense = clusters != NOISE
    places = candidates.places.points / (1 if scale is None else scale)
    return {
        "candidates": places,
        "candidate_counts": candidates.counts,
        "references": places[dense],
        "reference_counts": candidates.counts[dense],
        "reference_labels": clusters[dense],
    }
