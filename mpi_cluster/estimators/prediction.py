"""What `predict` is for every method: the fitted points are indexed at its first call."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from mpi_cluster import pipeline
from mpi_cluster.base.arrays import NOISE, Floats, Ints, Points
from mpi_cluster.clusters.clustering import ASSIGNED, Clustering
from mpi_cluster.clusters.prediction import Fit, Prediction
from mpi_cluster.errors import UserError
from mpi_cluster.estimators.base import Estimator
from mpi_cluster.estimators.inputs import cloud_of
from mpi_cluster.kernels.estimators.fitted_arrays import as_int64
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space


class Predictor(Estimator):
    def _predict(self, X: Any) -> Ints:
        check_is_fitted(self, "labels_")
        if vars(self).get("_apart"):
            raise UserError(
                "This model was fitted with groups or times, so a position alone does not tell a "
                "new point's cluster. Fit it again with the new points among the others."
            )
        check = partial(validate_data, self, reset=False)
        with cloud_of(X, self.comm, self.n_jobs, None, check) as cloud:
            self._require_same_ranks(cloud)
            return self._labels_of(cloud)

    def _labels_of(self, cloud: Cloud) -> Ints:
        cloud = pipeline.checked(cloud, self._scale)
        if not self.n_clusters_:
            return np.full(len(cloud.points), NOISE)
        if cloud.comm.total(not self._rules):
            fit = self._kept_fit(cloud, Space(**self._space))
            noise = "assign" if vars(self).get("_assigned") else "keep"
            fit = replace(fit, values={**fit.values, "noise": noise})
            self._rules[:] = [Prediction(self._method.rule, fit)]
        return as_int64(self._rules[0].labels_of(cloud), cloud.threads)

    def _kept_fit(self, cloud: Cloud, space: Space) -> Fit:
        """What the method's rule needs of the fit, beside the first cloud to be labelled."""
        raise NotImplementedError

    def _fitted_cloud(self, beside: Cloud, points: Points, weights: Floats | None = None) -> Cloud:
        """Points that the fit kept, scaled, on the ranks and threads of another cloud."""
        scaled = points if self._scale is None else points * self._scale
        return replace(Cloud.of(scaled, beside.comm, beside.threads), weights=weights)

    def _require_same_ranks(self, cloud: Cloud) -> None:
        if cloud.comm.size != self._ranks:
            raise UserError(
                f"This model holds one rank's share of a fit on {self._ranks} ranks. "
                "Set its comm to theirs, and make the call on all of them."
            )

    def _keep(self, cloud: Cloud, method: Any, scale: Floats | None, result: Clustering) -> None:
        super()._keep(cloud, method, scale, result)
        self._rules = list[Prediction]()  # filled at the first call, which may change no attribute
        self._space = dict(vars(method.space(cloud.dims).scaled(scale)))
        self._labels = result.labels  # the caller may edit `labels_`
        self._assigned = ASSIGNED in result.by_row
        if self._assigned:  # the rule is the method's own, and assigns afterwards
            self._labels = np.where(result.by_row[ASSIGNED], NOISE, result.labels)
        self._scale, self._ranks = scale, cloud.comm.size

    def __getstate__(self) -> dict[str, Any]:
        # Only parameters and arrays, so that no later layout of the package breaks a pickle.
        return super().__getstate__() | {"_rules": []}
