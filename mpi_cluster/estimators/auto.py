"""The estimator of the method `auto`."""

from dataclasses import dataclass, replace
from typing import Any, Self

from sklearn.utils.validation import check_is_fitted

from mpi_cluster.base.arrays import Floats, Ints
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.estimators.base import Estimator
from mpi_cluster.estimators.by_row import ByRow
from mpi_cluster.estimators.peaks import Peaks
from mpi_cluster.estimators.snn import SNN
from mpi_cluster.methods.auto.method import Auto
from mpi_cluster.points.angles import angles_among, sphere_metric
from mpi_cluster.points.cloud import Cloud

CHOICES: dict[str, type[Peaks | SNN]] = {"peaks": Peaks, "snn": SNN}


@dataclass(kw_only=True, eq=False, repr=False)
class AutoCluster(Estimator, Auto):
    """Chooses the method, its parameters, the metric and the scale. The keywords are `auto`'s.

    After `fit`: `labels_`, `method_`, `metric_`, `scale_` and `clarity_`; `notes_`, which say what
    was chosen and why; and the attributes of `Peaks` or `SNN`, whichever it ran.
    """

    _method = Auto

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        heights: Any = None,
        groups: Any = None,
    ) -> Self:
        """Cluster the rows of X. The other arguments are those of `Peaks.fit`."""
        self._angles = self._angles_of(X)
        given = ByRow(sample_weight, groups, heights=heights)
        return self._refit(self._latitude_first(X), given)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None, **by_row: Any) -> Ints:
        return self.fit(X, y, sample_weight, **by_row).labels_

    def predict(self, X: Any) -> Ints:
        """By the rule of the method that ran. Collective if the fit was."""
        check_is_fitted(self, "labels_")
        return self._as(self.method_).predict(self._latitude_first(X))

    def _angles_of(self, X: Any) -> list[str]:
        """A DataFrame's latitude and longitude, if those are all and no key implies a plane."""
        names = [name for name in getattr(X, "columns", ()) if isinstance(name, str)]
        free = self.metric == "auto" and self.scale is None and self.periodic is None
        return list(angles_among(names) or ()) if free and len(names) == 2 else []

    def _latitude_first(self, X: Any) -> Any:
        named = self._angles and set(getattr(X, "columns", ())) == set(self._angles)
        return X[self._angles] if named else X

    def _method_keys(self) -> dict[str, Any]:
        keys = {"metric": sphere_metric(self._angles)} if self._angles else {}
        return super()._method_keys() | keys

    def _keep(self, cloud: Cloud, method: Any, scale: Floats | None, result: Clustering) -> None:
        chosen = dict(result.chosen)
        self.method_, self.notes_ = chosen.pop("name"), list(cloud.log.notes)
        self._as(self.method_)._keep(cloud, method, scale, replace(result, chosen=chosen))

    def _as(self, method: str) -> Peaks | SNN:
        """That method's estimator, with this one's attributes for its own."""
        model = object.__new__(CHOICES[method])
        model.__dict__ = self.__dict__
        return model

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_rules": []}
