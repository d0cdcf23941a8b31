"""The two DBSCAN estimators and `dbscan`: core samples, `predict`, and scikit-learn's keywords."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from mpi_cluster.base.arrays import NOISE, Floats, Ints
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.prediction import Fit
from mpi_cluster.estimators.by_row import ByRow, as_duration
from mpi_cluster.estimators.foreign_prediction import SEARCH_KEYWORDS, lowest_label_in_reach
from mpi_cluster.estimators.handover import ALGORITHMS, DropIn, as_user_errors
from mpi_cluster.estimators.inputs import unmasked
from mpi_cluster.estimators.integers import require_exact
from mpi_cluster.estimators.prediction import Predictor
from mpi_cluster.kernels.estimators.fitted_arrays import select_rows
from mpi_cluster.methods.af_dbscan.method import AfDbscan
from mpi_cluster.methods.dbscan.method import Dbscan
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space


class DensityEstimator(Predictor):
    """Adds `core_sample_indices_` and `components_`, which with `comm` cover this rank's rows."""

    def predict(self, X: Any) -> Ints:
        """The lowest-numbered cluster with a core point in reach of each row, or -1.

        Collective if the fit was.
        """
        return self._predict(X)

    def _kept_fit(self, cloud: Cloud, space: Space) -> Fit:
        points, rows = self.components_, self.core_sample_indices_
        core = np.ones(len(rows), bool)
        if (members := vars(self).get("_members")) is not None:
            points, rows = members, np.flatnonzero(self._labels != NOISE)
            core = np.isin(rows, self.core_sample_indices_)
        fitted = self._fitted_cloud(cloud, points)
        return Fit(fitted, space, self._labels[rows], {"eps": self.eps_}, core)

    def _keep(self, cloud: Cloud, method: Any, scale: Floats | None, result: Clustering) -> None:
        super()._keep(cloud, method, scale, result)
        assert result.core is not None
        rows, cores = select_rows(cloud.points, result.core, cloud.threads)
        self.core_sample_indices_, self.components_ = rows, cores
        self._members = cloud.points[self._labels != NOISE] if self._assigned else None


@dataclass(kw_only=True, eq=False, repr=False)
class DBSCAN(DropIn, DensityEstimator, Dbscan):
    """Exact DBSCAN, with scikit-learn's labels, keywords and defaults.

    `eps` and `min_samples` may be "auto"; the values used are `eps_` and `min_samples_`. With a
    list of eps, `sweep_` has a clustering for each, and all else is of the first. The other
    keywords of `method.name: dbscan` apply too. `algorithm` and `leaf_size` change nothing,
    except with sparse input and metrics that only scikit-learn has: those fits are handed to it.
    """

    _method = Dbscan
    _replaces = "DBSCAN"

    eps: float | list[float] | Literal["auto"] = field(default=0.5, kw_only=False)
    min_samples: float | Literal["auto"] = 5
    metric: Any = "euclidean"
    metric_params: dict[str, Any] | None = None
    algorithm: str = "auto"
    leaf_size: int = 30
    p: float | None = None

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        times: Any = None,
    ) -> Self:
        """Cluster the rows of X. A point is core when its neighbours weigh `min_samples`.

        Neighbours have the same value in `groups`, and `times` within `time_eps` of each other.
        """
        return self._refit(X, ByRow(sample_weight, groups, times))

    def fit_predict(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        times: Any = None,
    ) -> Ints:
        return self.fit(X, y, sample_weight, groups=groups, times=times).labels_

    def predict(self, X: Any) -> Ints:
        """The lowest-numbered cluster with a core point in reach of each row, or -1.

        Collective if the fit was. With metric="precomputed", X holds distances to the fitted rows.
        """
        check_is_fitted(self, "labels_")
        if "_their_search" not in vars(self):
            return super().predict(X)
        with as_user_errors():
            queries = validate_data(self, unmasked(X, "X"), reset=False, accept_sparse="csr")
            require_exact(X, queries)
            cores = self.core_sample_indices_, self.components_, self._core_labels
            return lowest_label_in_reach(queries, *cores, self._their_search)

    def _keep(self, cloud: Cloud, method: Any, scale: Floats | None, result: Clustering) -> None:
        super()._keep(cloud, method, scale, result)
        self.__dict__.pop("_their_search", None)

    def _adopt(self, theirs: Any) -> None:
        super()._adopt(theirs)
        self.eps_, self.min_samples_ = theirs.eps, theirs.min_samples
        self._core_labels = self.labels_[self.core_sample_indices_]
        self._their_search = {name: getattr(theirs, name) for name in SEARCH_KEYWORDS}
        self._their_search["radius"] = theirs.eps

    def _method_keys(self) -> dict[str, Any]:
        ALGORITHMS.check("algorithm", self.algorithm)
        keys = {name: as_duration(getattr(self, name)) for name in ("time_eps", "min_duration")}
        if self.min_duration is not None and self.min_samples == DBSCAN.min_samples:
            keys["min_samples"] = "auto"  # the default here, which min_duration replaces
        return super()._method_keys() | keys


def dbscan(
    X: Any,
    eps: float | Literal["auto"] = 0.5,
    *,
    min_samples: int | Literal["auto"] = 5,
    metric: Any = "minkowski",
    metric_params: dict[str, Any] | None = None,
    algorithm: str = "auto",
    leaf_size: int = 30,
    p: float | None = 2,
    sample_weight: Any = None,
    groups: Any = None,
    times: Any = None,
    n_jobs: int | None = None,
    **keywords: Any,
) -> tuple[Ints, Ints]:
    """The core rows and the labels, as `sklearn.cluster.dbscan`. The keywords are `DBSCAN`'s."""
    model = DBSCAN(
        eps,
        min_samples=min_samples,
        metric=metric,
        metric_params=metric_params,
        algorithm=algorithm,
        leaf_size=leaf_size,
        p=p,
        n_jobs=n_jobs,
        **keywords,
    ).fit(X, sample_weight=sample_weight, groups=groups, times=times)
    return model.core_sample_indices_, model.labels_


@dataclass(kw_only=True, eq=False, repr=False)
class AFDBSCAN(DensityEstimator, AfDbscan):
    """DBSCAN at the `eps_` and `min_samples_` that the AF-DBSCAN paper's rule chooses."""

    _method = AfDbscan
