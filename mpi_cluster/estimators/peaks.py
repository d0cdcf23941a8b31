"""The estimator of the method `peaks`."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mpi_cluster.base.arrays import Floats, Ints
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.prediction import Fit
from mpi_cluster.estimators.by_row import ByRow
from mpi_cluster.estimators.prediction import Predictor
from mpi_cluster.methods.peaks.method import REACHES, PeakClimbing
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space


@dataclass(kw_only=True, eq=False, repr=False)
class Peaks(Predictor, PeakClimbing):
    """Clusters round the peaks of density or of heights. The keywords are those of `peaks`.

    After `fit`: `labels_`, `probabilities_`, `neighbours_` and `background_`; and for each cluster,
    `peak_prominence_` and `peak_margin_`.
    """

    _method = PeakClimbing

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        heights: Any = None,
        groups: Any = None,
    ) -> Self:
        """Cluster the rows of X. With `heights`, those are climbed in place of the density.

        A row of weight w counts as w copies. No cluster spans two values of `groups`.
        """
        return self._refit(X, ByRow(sample_weight, groups, heights=heights))

    def fit_predict(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        heights: Any = None,
        groups: Any = None,
    ) -> Ints:
        return self.fit(X, y, sample_weight, heights=heights, groups=groups).labels_

    def predict(self, X: Any) -> Ints:
        """The label of each row's nearest fitted point, if it is in that cluster's reach; or -1.

        The fitted rows get `labels_`. Collective if the fit was.
        """
        return self._predict(X)

    def _keep(self, cloud: Cloud, method: Any, scale: Floats | None, result: Clustering) -> None:
        super()._keep(cloud, method, scale, result)
        self.probabilities_ = result.by_row["probabilities"]
        self._points = self._lazy_table["points"] = cloud.points.copy()  # which no caller can edit
        weighted = cloud.weights is not None and cloud.heights is None
        self._weights = np.array(cloud.weights) if weighted else None
        self._core_weight = result.facts.get("core_weight", 1)
        self._reaches = result.tables["method"]["peak_reach"].copy()

    def _kept_fit(self, cloud: Cloud, space: Space) -> Fit:
        fitted = self._fitted_cloud(cloud, self._points, self._weights)
        values, tables = {"core_weight": self._core_weight}, {REACHES: self._reaches}
        return Fit(fitted, space, self._labels, values, tables=tables)
