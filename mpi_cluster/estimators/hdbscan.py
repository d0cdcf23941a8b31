"""The HDBSCAN estimator: scikit-learn's keywords and conventions round the exact method."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted

from mpi_cluster import pipeline
from mpi_cluster.base.arrays import Array, Floats, Ints
from mpi_cluster.base.parameters import (
    AUTO,
    COUNT,
    NULL,
    POSITIVE,
    listed,
    number,
    one_of,
    parameter,
)
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.prediction import Fit
from mpi_cluster.errors import UserError
from mpi_cluster.estimators.by_row import ByRow
from mpi_cluster.estimators.centres import centroids, medoids
from mpi_cluster.estimators.cluster_table import Unavailable
from mpi_cluster.estimators.handover import ALGORITHMS, DropIn
from mpi_cluster.estimators.inputs import agreeing_on_faults, cloud_of
from mpi_cluster.estimators.prediction import Predictor
from mpi_cluster.methods.base import FRACTION
from mpi_cluster.methods.dbscan.cores_only import labels_at
from mpi_cluster.methods.hdbscan.method import Hdbscan
from mpi_cluster.methods.hdbscan.outputs import TABLE
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.column_scales import Scale
from mpi_cluster.points.left_out import Kept
from mpi_cluster.points.space import NORMS, Space

INFINITE, MISSING = -2, -3  # scikit-learn's labels for rows with infinity, and with NaN
ALWAYS_DENSE_COLUMNS = 1000  # a sparse matrix with no more is made dense, however few its rows
STORE_CENTERS = NULL | one_of("centroid", "medoid", "both")
CUT_DISTANCE = number("a finite distance", lambda _: True)


@dataclass(kw_only=True, eq=False, repr=False)
class _Method(Hdbscan):
    with_exits: ClassVar[bool] = True

    min_samples: Any = parameter(COUNT | FRACTION | AUTO | NULL, "None is min_cluster_size.", None)
    alpha: float = parameter(POSITIVE, "Distances are divided by it; core distances are not.", 1.0)

    def check_shape(self, rows: int, dims: int) -> None:
        """What scikit-learn refuses, and only that."""
        if rows == 1:
            raise UserError("n_samples=1, but HDBSCAN needs more than one point.")

    def cluster(self, cloud: Cloud) -> Clustering:
        k = self.min_samples
        if k is None:  # then each level needs a tree of its own
            sizes = listed(self.min_cluster_size)
            methods = (replace(self, min_cluster_size=it, min_samples=it) for it in sizes)
            return self.with_levels([each.cluster(cloud) for each in methods], also=["min_samples"])
        if cloud.weights is None and not isinstance(k, str) and k > cloud.total:
            raise UserError(f"min_samples ({k}) must be at most the {cloud.total} rows of X.")
        return super().cluster(cloud)


@dataclass(kw_only=True, eq=False, repr=False)
class HDBSCAN(DropIn, Predictor, _Method):
    """Exact HDBSCAN, with scikit-learn's keywords and defaults.

    Edges of one length are cut together, so the clusters do not depend on the order of the rows.
    After `fit`: `labels_`, `probabilities_`, `outlier_scores_` and `condensed_tree_`. With a list
    of `min_cluster_size`, `sweep_` has a clustering for each, and all else is of the first.
    `algorithm`, `leaf_size` and `copy` change nothing, except in fits handed to scikit-learn.
    """

    _method = _Method
    _replaces = "HDBSCAN"

    min_cluster_size: Any = field(default=5, kw_only=False)
    min_samples: Any = field(default=None, kw_only=False)
    metric: Any = "euclidean"
    metric_params: dict[str, Any] | None = None
    algorithm: str = "auto"
    leaf_size: int = 40
    store_centers: str | None = None
    copy: bool = True
    prediction_data: bool = False  # the hdbscan package's; here `predict` needs no preparing

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Cluster the rows of X. A row of weight w counts as w copies.

        The rows of each value in `groups` get the clusters that they would have alone.
        """
        self.__dict__.pop("_theirs", None)
        if hasattr(X, "toarray") and self.algorithm in ("auto", "brute"):
            # scikit-learn would hold all pairs, which is no less than such a matrix made dense.
            narrow = X.shape[1] <= max(X.shape[0], ALWAYS_DENSE_COLUMNS)
            X = X.toarray() if narrow and not self._foreign_need(None) else X
        if sample_weight is not None and (need := self._foreign_need(X)):
            raise UserError(f"With {need} the work is scikit-learn's, which has no sample_weight.")
        return self._refit(X, ByRow(sample_weight, groups))

    def fit_predict(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None
    ) -> Ints:
        return self.fit(X, y, sample_weight, groups=groups).labels_

    def predict(self, X: Any) -> Ints:
        """The label of each row's nearest fitted point, if the row is dense enough for it; or -1.

        The fitted rows get `labels_`. Collective if the fit was.
        """
        self._require_own_fit("predict")
        return self._predict(X.toarray() if hasattr(X, "toarray") else X)

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> Ints:
        """The clusters that edges under `cut_distance` make. Collective if the fit was."""
        check_is_fitted(self, "labels_")
        if "_theirs" in vars(self):
            return np.asarray(self._theirs.dbscan_clustering(cut_distance, min_cluster_size))
        with cloud_of(self._points, self.comm, self.n_jobs) as cloud:
            self._require_same_ranks(cloud)
            with agreeing_on_faults(cloud.comm):
                cut = CUT_DISTANCE.check("cut_distance", min(cut_distance, np.finfo(float).max))
                least = COUNT.check("min_cluster_size", min_cluster_size)
            fitted = self._fitted_cloud(cloud, self._points, self._weights)
            fitted, space = replace(fitted, groups=vars(self).get("_groups")), Space(**self._space)
            labels = labels_at(fitted, space, cut, least, self._first_k, self._alpha)
        return _kept(self._faults).restored(labels.astype(np.int64), self._faults)

    @property
    def condensed_tree_(self) -> Array:
        """Records of `parent`, `child`, `lambda_val` and `child_size`: points, then clusters.

        Points have their row numbers, and clusters follow from the number of rows, the root first.
        With `comm`, each rank has its own rows' records and a slice of the clusters'.
        """
        self._require_own_fit("condensed_tree_")
        tree, (first_row, rows, first_node) = self._tree, self._offsets
        own = (
            np.arange(len(self._nodes))
            if self._faults is None
            else np.flatnonzero(self._faults == 0)
        )
        below = np.flatnonzero(tree["parent"] >= 0)
        sizes = np.ones(len(own), np.int64) if self._weights is None else self._weights
        with np.errstate(divide="ignore", over="ignore"):
            columns = {
                "parent": rows + np.concatenate([self._nodes, tree["parent"][below]]),
                "child": np.concatenate([first_row + own, rows + first_node + below]),
                "lambda_val": 1 / np.concatenate([self._exits, tree["birth"][below]]),
                "child_size": np.concatenate([sizes, tree["size"][below]]),
            }
        layout = [(name, column.dtype) for name, column in columns.items()]
        return np.asarray(np.rec.fromarrays(columns.values(), layout))

    def _cluster(self, cloud: Cloud, method: Any, given: Scale) -> None:
        finite, faults = _finite_part(cloud)
        if not finite.total:
            raise UserError("X has no row of finite numbers.")
        if self.store_centers and cloud.comm.size > 1:
            raise UserError("store_centers needs all rows in one process. Remove it, or comm.")
        kept = _kept(faults, cloud.first_row)
        with kept.naming_input_rows(finite):
            scale = pipeline.scale_factors(finite, method, given)
            result = pipeline.cluster(finite, method, scale)
        self._keep(finite, method, scale, result)
        scores, self._tree = result.by_row, result.tables[TABLE]
        self._points, self._faults = finite.points.copy(), faults
        self._lazy_table["points"] = self._points  # which no caller can edit
        if finite.total < cloud.total:
            self._lazy_table["rows"] = kept.rows(finite)
        self._weights = None if finite.weights is None else finite.weights.copy()
        self._groups = finite.groups
        self._exits, self._nodes = scores["exits"], scores["nodes"]
        self._alpha, self._epsilon = method.alpha, result.chosen["cluster_selection_epsilon"]
        first_node = cloud.comm.before(len(self._tree["label"]))
        self._offsets = cloud.first_row, cloud.total, first_node
        if self.store_centers:
            self._keep_centres(finite, result, method.space(cloud.dims), scale)
        self.labels_ = kept.restored(self.labels_, faults)
        if result.sweep:
            self.sweep_.labels = np.array([kept.restored(it, faults) for it in self.sweep_.labels])
        unknown = None if faults is None else np.where(faults == MISSING, np.nan, 0)
        self.probabilities_ = kept.restored(scores["probabilities"], unknown)
        self.outlier_scores_ = kept.restored(scores["outlier_scores"], 1)

    @property
    def _first_k(self) -> float:
        return cast(float, listed(self.min_samples_)[0])

    def _keep_centres(
        self, cloud: Cloud, result: Clustering, space: Space, scale: Floats | None
    ) -> None:
        strengths = result.by_row["probabilities"]
        weights = strengths if cloud.weights is None else strengths * cloud.weights
        members = cloud, result.labels, result.count, weights
        if self.store_centers != "medoid":
            self.centroids_ = centroids(*members, space)
        if self.store_centers != "centroid":
            self.medoids_ = medoids(*members, space.scaled(scale), scale)

    def _kept_fit(self, cloud: Cloud, space: Space) -> Fit:
        fitted = self._fitted_cloud(cloud, self._points, self._weights)
        values = {"min_samples": self._first_k, "alpha": self._alpha}
        values["cluster_selection_epsilon"] = self._epsilon
        tables = {f"{TABLE}/{name}": column for name, column in self._tree.items()}
        return Fit(fitted, space, self._labels, values, tables=tables)

    def _labels_of(self, cloud: Cloud) -> Ints:
        finite, faults = _finite_part(cloud)
        kept = _kept(faults, cloud.first_row)
        with kept.naming_input_rows(finite):
            return kept.restored(super()._labels_of(finite), faults)

    def _method_keys(self) -> dict[str, Any]:
        ALGORITHMS.check("algorithm", self.algorithm)
        STORE_CENTERS.check("store_centers", self.store_centers)
        return super()._method_keys()

    def _foreign_need(self, X: Any) -> str | None:
        if need := super()._foreign_need(X):
            return need
        metric = self._own_metric()
        if self.alpha != 1 and metric not in NORMS:
            return f"alpha and metric={metric!r}"
        lacking = {"kd_tree": ("cosine", "haversine"), "ball_tree": ("cosine",)}  # it refuses these
        return (
            f"algorithm={self.algorithm!r}" if metric in lacking.get(self.algorithm, ()) else None
        )

    def _adopt(self, theirs: Any) -> None:
        super()._adopt(theirs)
        self._theirs = theirs

    def _require_own_fit(self, what: str) -> None:
        check_is_fitted(self, "labels_")
        if "_theirs" in vars(self):
            raise Unavailable(
                f"This fit was scikit-learn's, which has no {what}. Fit dense coordinates with one "
                "of mpi-cluster's metrics."
            )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.metric != "precomputed"
        return tags


def _finite_part(cloud: Cloud) -> tuple[Cloud, Ints | None]:
    """The finite rows; and, if any rank has others, each row's 0, INFINITE or MISSING."""
    if not cloud.total or np.isfinite(cloud.bounds).all():
        return cloud, None
    points = cloud.points
    faults = np.select(
        [np.isnan(points).any(axis=1), np.isinf(points).any(axis=1)], [MISSING, INFINITE]
    )
    return cloud.part(np.flatnonzero(faults == 0)), faults


def _kept(faults: Ints | None, first: int = 0) -> Kept:
    return Kept(None if faults is None else faults == 0, first)
