"""The two DBSCAN estimators: core samples, `predict`, and scikit-learn's own keywords."""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, Self

from sklearn.utils.validation import check_is_fitted, validate_data

from mpi_cluster import pipeline
from mpi_cluster.base.arrays import Floats, Ints
from mpi_cluster.base.parameters import one_of
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.errors import UserError
from mpi_cluster.estimators.base import Estimator
from mpi_cluster.estimators.inputs import cloud_of
from mpi_cluster.kernels.estimators.fitted_arrays import as_int64, select_rows
from mpi_cluster.methods.af_dbscan.method import AfDbscan
from mpi_cluster.methods.dbscan.method import Dbscan
from mpi_cluster.methods.dbscan.prediction import BorderRule
from mpi_cluster.points.cloud import Cloud

SPELLINGS = {
    "l1": "manhattan",
    "cityblock": "manhattan",
    "l2": "euclidean",
    "infinity": "chebyshev",
}
MINKOWSKI = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
ALGORITHMS = one_of("auto", "ball_tree", "kd_tree", "brute")


class DensityEstimator(Estimator):
    """Adds `core_sample_indices_` and `components_`, which with `comm` cover this rank's rows."""

    def predict(self, X: Any) -> Ints:
        """The lowest-numbered cluster with a core point in reach of each row, or -1.

        Collective if the fit was.
        """
        check_is_fitted(self, "labels_")
        with cloud_of(
            X, self.comm, self.n_jobs, None, partial(validate_data, self, reset=False)
        ) as cloud:
            if cloud.comm.size != self._ranks:
                raise UserError(
                    f"This model holds one rank's share of a fit on {self._ranks} ranks. "
                    "Set its comm to theirs, and call predict on all of them."
                )
            labels = self._border.labels_of(pipeline.checked(cloud, self._scale))
        return as_int64(labels, cloud.threads)

    def _keep(self, cloud: Cloud, method: Any, scale: Floats | None, result: Clustering) -> None:
        super()._keep(cloud, method, scale, result)
        assert result.core is not None
        rows, cores = select_rows(cloud.points, result.core, cloud.threads)
        self.core_sample_indices_, self.components_ = rows, cores
        space = method.space(cloud.dims).scaled(scale)
        limit = space.reduced(self.eps_) if result.count else 0
        self._border = BorderRule(cores, result.core, result.labels, scale, space, limit)
        self._scale, self._ranks = scale, cloud.comm.size


@dataclass(kw_only=True, eq=False, repr=False)
class DBSCAN(DensityEstimator, Dbscan):
    """Exact DBSCAN, with scikit-learn's labels, keywords and defaults.

    `eps` and `min_samples` may be "auto"; the values used are `eps_` and `min_samples_`. The other
    keywords of `method.name: dbscan` apply too. `algorithm` and `leaf_size` change nothing.
    """

    _method = Dbscan

    eps: float | Literal["auto"] = field(default=0.5, kw_only=False)
    min_samples: int | Literal["auto"] = 5
    metric_params: dict[str, Any] | None = None
    algorithm: str = "auto"
    leaf_size: int = 30
    p: float | None = None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X. A point is core when its neighbours weigh `min_samples`."""
        return self._fit(X, sample_weight)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Ints:
        return self._fit(X, sample_weight).labels_

    def _method_keys(self) -> dict[str, Any]:
        ALGORITHMS.check("algorithm", self.algorithm)
        return super()._method_keys() | {"metric": self._metric_name()}

    def _metric_name(self) -> Any:
        options = dict(self.metric_params or {})
        power = options.pop("p", 2 if self.p is None else self.p)
        if options:
            raise UserError(
                f"metric_params {', '.join(options)} is not supported. To weigh columns, use scale."
            )
        if callable(self.metric) or self.metric == "precomputed":
            kind = "A callable metric" if callable(self.metric) else "metric='precomputed'"
            raise UserError(f"{kind} is not supported: pass coordinates and a metric's name.")
        if self.metric not in ("minkowski", "p"):
            return SPELLINGS.get(self.metric, self.metric)
        if power not in MINKOWSKI:
            raise UserError(
                f"metric='minkowski' is supported for p = 1, 2 and inf, not p={power!r}."
            )
        return MINKOWSKI[power]


@dataclass(kw_only=True, eq=False, repr=False)
class AFDBSCAN(DensityEstimator, AfDbscan):
    """DBSCAN at the `eps_` and `min_samples_` that the AF-DBSCAN paper's rule chooses."""

    _method = AfDbscan
