"""The estimator for shared nearest neighbours."""

from dataclasses import dataclass
from typing import Any, Self

from mpi_cluster.base.arrays import Floats, Ints
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.prediction import Fit
from mpi_cluster.estimators.by_row import ByRow
from mpi_cluster.estimators.prediction import Predictor
from mpi_cluster.methods.snn.method import Snn
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space


@dataclass(kw_only=True, eq=False, repr=False)
class SNN(Predictor, Snn):
    """Clusters of points that share neighbours. The keywords are those of `method.name: snn`.

    After `fit`: `labels_`, `probabilities_`, and the `metric_`, `neighbours_` and `cohesion_` used.
    With a list for `cohesion`, `sweep_` has a clustering for each, and all else is of the first.
    """

    _method = Snn

    def fit(self, X: Any, y: Any = None, *, groups: Any = None) -> Self:
        """Cluster the rows of X. No cluster spans two values of `groups`."""
        return self._refit(X, ByRow(None, groups))

    def predict(self, X: Any) -> Ints:
        """The label that each row's nearest fitted points vote for.

        The fitted rows get `labels_`. Collective if the fit was.
        """
        return self._predict(X)

    def _keep(self, cloud: Cloud, method: Any, scale: Floats | None, result: Clustering) -> None:
        super()._keep(cloud, method.repeating(result.chosen), scale, result)
        self.probabilities_ = result.by_row["probabilities"]
        self._points = self._lazy_table["points"] = cloud.points.copy()  # which no caller can edit

    def _kept_fit(self, cloud: Cloud, space: Space) -> Fit:
        values = {"neighbours": self.neighbours_, "exact": self.exact_}
        return Fit(self._fitted_cloud(cloud, self._points), space, self._labels, values)
