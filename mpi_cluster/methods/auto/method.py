"""Chooses the method, the metric and the scale from the points."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import ClassVar

from mpi_cluster.base.parameters import AUTO, one_of, parameter
from mpi_cluster.clusters.clarity import CLEAR, DOUBTFUL, Doubt, clarity_of, confidence, tell
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.sums import ClusterSums
from mpi_cluster.clusters.table import drop_small
from mpi_cluster.methods.auto.columns import made_by_one_column
from mpi_cluster.methods.auto.sample import Sample
from mpi_cluster.methods.auto.trial import Trial, stability
from mpi_cluster.methods.auto.units import FEWEST_COLUMNS, are_embeddings, unlike_units
from mpi_cluster.methods.base import MetricMethod
from mpi_cluster.methods.peaks.background import Background
from mpi_cluster.methods.peaks.doubts import doubts_of, speck_beside_one
from mpi_cluster.methods.peaks.method import PeakClimbing
from mpi_cluster.methods.peaks.outputs import clustering_of, described
from mpi_cluster.methods.peaks.scales import Scale, most_persistent, scales_of
from mpi_cluster.methods.peaks.tuning import USUAL
from mpi_cluster.methods.snn.levels import STEPS
from mpi_cluster.methods.snn.method import Snn
from mpi_cluster.methods.snn.valleys import CHANCE_DEPTH
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import MANY_COLUMNS, METRICS, NORMS, Space

# The valleys that snn's clusters need. Topics have shallow ones, and no better method.
SURE_DEPTH, TOPICS_DEPTH = 1.5 * CHANCE_DEPTH, CHANCE_DEPTH / 2
LEAST_SCALE_DOUBT = 0.25  # so that one of several scales is never clear
STABLE = 0.85  # an adjusted Rand index; the cuts of long blobs reach about 0.8


@dataclass(frozen=True)
class Answer:
    method: MetricMethod
    why: str
    clustering: Clustering
    doubts: list[Doubt]


@dataclass(kw_only=True, eq=False, repr=False)
class Auto(MetricMethod):
    name: ClassVar[str] = "auto"
    reads: ClassVar[tuple[str, ...]] = PeakClimbing.reads
    gives: ClassVar[tuple[str, ...]] = ("probability",)
    drops_small_itself: ClassVar[bool] = True

    metric: str = parameter(
        AUTO | one_of(*METRICS),
        "How distance is measured. auto is geographic for latitude and longitude, cosine for "
        "embeddings, and otherwise euclidean.",
        "auto",
    )

    def space(self, dims: int) -> Space:
        return self._peaks().space(dims)

    def wants_standard_scale(self, cloud: Cloud) -> bool:
        method = self._peaks()
        if method.metric not in NORMS or self.periodic or cloud.heights is not None:
            return False
        with cloud.log.stage("choose"):
            reason = unlike_units(Sample.of(cloud).points, cloud.names, method)
        if reason:
            cloud.log.note(
                f"The columns seem to be in unlike units, since {reason}. So each is standardised: "
                "divided by its standard deviation. To leave them as they are, name a method."
            )
        return reason is not None

    def cluster(self, cloud: Cloud) -> Clustering:
        with cloud.log.stage("choose"):
            sample = Sample.of(cloud)
            open_choice = self.metric == "auto" and self.periodic is None and cloud.scale is None
            cosine = open_choice and are_embeddings(cloud, sample.points)
            peaks = replace(self._peaks(), metric="cosine") if cosine else self._peaks()
        answer = _answer(cloud, sample, peaks)
        method, found, doubts = answer.method, answer.clustering, list(answer.doubts)
        with cloud.log.stage("check"):
            if found.count > 1:
                sizes = ClusterSums(cloud, found.labels, found.count).sizes()
                doubts.append(speck_beside_one(cloud, sizes))
            if found.count > 1 and cloud.groups is None:
                doubts += made_by_one_column(sample.points, sample.take(found.labels), cloud.names)
        measure = ", by cosine distance since the rows look like embeddings" * cosine
        cloud.log.note(f"auto chose method {method.name}{measure}: {answer.why}.")
        tell(cloud.log, found.count, doubts)
        found.facts["clarity"] = clarity_of(doubts)
        found.chosen |= {"name": method.name, "metric": method.metric}
        return found

    def as_run(self, found: Clustering) -> MetricMethod:
        peaks = replace(self._peaks(), metric=found.chosen["metric"])
        return peaks if found.chosen["name"] == peaks.name else _snn_like(peaks)

    def cluster_nothing(self) -> Clustering:
        peaks = self._peaks()
        chosen = {"name": peaks.name, "metric": peaks.metric}
        return replace(peaks.cluster_nothing(), chosen=chosen, facts={"clarity": 0.0})

    def bytes_per_point(self, dims: int, itemsize: int, ranks: int) -> float:
        methods = [peaks := self._peaks(), *[_snn_like(peaks)] * (dims >= MANY_COLUMNS)]
        # Up to three columns are seldom standardised, which takes a copy of them in float64.
        scaled = 8 * dims * (3 < dims < FEWEST_COLUMNS)
        itemsize = 8 if scaled else itemsize
        return scaled + max(each.bytes_per_point(dims, itemsize, ranks) for each in methods)

    def bytes_for_roles(self, roles: Collection[str]) -> float:
        return self._peaks().bytes_for_roles(roles)

    def _peaks(self) -> PeakClimbing:
        return PeakClimbing(
            metric="euclidean" if self.metric == "auto" else self.metric,
            periodic=self.periodic,
            min_cluster_size=self.min_cluster_size,
            noise=self.noise,
        )


def _snn_like(peaks: PeakClimbing) -> Snn:
    keys = ("metric", "periodic", "min_cluster_size", "noise")
    return Snn(**{key: getattr(peaks, key) for key in keys})


def _answer(cloud: Cloud, sample: Sample, peaks: PeakClimbing) -> Answer:
    """Peaks of density, except in many columns, where density tells little. Collective."""
    if cloud.heights is not None:
        return _by_peaks(cloud, peaks, "it climbs the heights")
    if cloud.dims < MANY_COLUMNS:
        return _by_peaks(cloud, peaks, "in so few columns, clusters show as peaks of density")
    if cloud.weights is not None:
        return _by_peaks(cloud, peaks, "unlike snn, it takes weights")
    # Among embeddings, peaks take all but the tightest topics for background, however clearly.
    embeddings, rival = peaks.metric == "cosine", False
    if not embeddings:
        with cloud.log.stage("choose"):
            trial = Trial.of(sample.points, peaks)
        if (rival := trial.clear_clusters > 0) and trial.background:
            return _by_peaks(cloud, peaks, "a sample shows clear peaks of density in a background")
    warnings = len(cloud.log.warnings)
    answer = _by_snn(cloud, _snn_like(peaks))
    parted = answer.clustering.facts["valley_depth"] >= (TOPICS_DEPTH if embeddings else SURE_DEPTH)
    if parted and not (rival and clarity_of(answer.doubts) < DOUBTFUL):
        return answer
    del cloud.log.warnings[warnings:]
    if not rival and (stable := _if_stable(cloud, sample, answer)):
        return stable
    del answer
    if not rival and len(sample.points) > 3 * USUAL:
        peaks = replace(peaks, neighbours=USUAL)  # fewer would cut a thin blob by chance
    return _by_peaks(cloud, peaks, "shared neighbours, which it tried first, part nothing clearly")


def _if_stable(cloud: Cloud, sample: Sample, answer: Answer) -> Answer | None:
    """Classes may touch where they are densest, with no valley. But cuts of a blob seldom repeat.

    Only that of a long blob into halves does.
    """
    if answer.clustering.count <= 2:
        return None
    with cloud.log.stage("choose"):
        agreement = stability(sample.points, sample.take(answer.clustering.labels), answer.method)
    if agreement < STABLE:
        return None
    crossing, valleys = answer.doubts
    share = min(valleys.share, 1 - CLEAR * agreement)
    return replace(answer, doubts=[crossing, replace(valleys, share=share)])


def _by_peaks(cloud: Cloud, method: PeakClimbing, why: str) -> Answer:
    summits = method.tested_peaks(cloud)
    with cloud.log.stage("select"):
        scales = scales_of(summits)
    taken = most_persistent(scales)
    method = replace(method, prominence=taken.prominence or "auto")
    with cloud.log.stage("background"):
        background = Background.of(summits.as_prominent_as(taken.prominence))
    found = described(clustering_of(background, method.min_cluster_size), summits.terrain)
    found.chosen["prominence"] = method.prominence
    with cloud.log.stage("check"):
        doubts = doubts_of(cloud, background, found)
    if others := [each for each in scales if each is not taken]:
        doubts.append(_one_of_several(cloud, taken, others))
    return Answer(method, why, found, doubts)


def _one_of_several(cloud: Cloud, taken: Scale, others: list[Scale]) -> Doubt:
    named = " or ".join(f"{it.count:,} with prominence {it.prominence or 'auto'}" for it in others)
    cloud.log.note(
        f"The clusters lie in larger ones, and the scale of {taken.count:,} is the most "
        f"persistent. Method peaks also finds {named}."
    )
    rival = max(each.persistence for each in others)
    return Doubt(
        max(rival / (rival + taken.persistence), LEAST_SCALE_DOUBT),
        f"It is one of several scales. For another, use method peaks, which finds {named}.",
    )


def _by_snn(cloud: Cloud, method: Snn) -> Answer:
    found = method.cluster(cloud)
    with cloud.log.stage("drop small"):
        found = drop_small(cloud, found, method.min_cluster_size)
    kept = float(found.found["rung_kept"][found.found["rung_score"].argmax()])
    doubts = [
        Doubt(
            1 - kept ** (STEPS / 2),  # the chance that a short walk leaves its cluster
            "Many points have neighbours in other clusters, so broader or finer ones may serve as "
            "well. To compare them, use method snn with a list for cohesion.",
        ),
        Doubt(
            1 - float(confidence(found.facts["valley_depth"] / CHANCE_DEPTH)) ** 2,
            "The points are nearly as dense between the clusters as within them, so the borders "
            "are uncertain. For broader clusters, use method snn with a lower cohesion.",
        ),
    ]
    why = f"in {cloud.dims:,} columns, shared neighbours tell more than density does"
    return Answer(method, why, found, doubts)
