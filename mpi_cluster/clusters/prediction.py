"""The labels that a finished fit gives new points. Each method has its own `Rule` for that."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from mpi_cluster.base.arrays import Array, Bools
from mpi_cluster.clusters.assignment import NearestLabel
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space


@dataclass(frozen=True)
class Fit:
    """This rank's share of a fit that has at least one cluster, from an estimator or a result."""

    cloud: Cloud  # scaled. A rule gets it embedded, with axes for any groups and times
    space: Space
    labels: Array  # as the method gave them, before any noise was assigned
    values: Mapping[str, Any]  # of the keys and the facts, as in a result's /method
    core: Bools | None = None
    tables: Mapping[str, Array] = field(default_factory=dict)  # slices, by their paths in a result


class Rule(Protocol):
    """Collective. It keeps no communicator, so it serves any later call on the same ranks."""

    def labels_of(self, cloud: Cloud) -> Array:
        """Of points that are embedded as the fit's are, each in one of its groups."""


class Prediction:
    """A method's rule, after which noise is assigned if it was in the fit. Collective."""

    def __init__(self, rule: Callable[[Fit], Rule], fit: Fit, embedded: bool = False) -> None:
        if not embedded:
            fit = replace(fit, cloud=fit.space.embed(fit.cloud, lazily=True))
        self._space, self._bounds = fit.space, fit.cloud.bounds
        self._rule, self._nearest = rule(fit), None
        if fit.values.get("noise") == "assign":
            self._nearest = NearestLabel(fit.cloud, fit.space, fit.labels)

    def labels_of(self, cloud: Cloud, embedded: bool = False) -> Array:
        """Of a scaled cloud. Groups and times take axes that only a joint embedding can give."""
        if not embedded:
            cloud = self._space.embed_beside(cloud, self._bounds)
        labels = self._rule.labels_of(cloud)
        return self._nearest.fill(cloud, labels) if self._nearest else labels
