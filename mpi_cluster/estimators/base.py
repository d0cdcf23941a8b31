"""What makes a method a scikit-learn estimator."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted, validate_data

from mpi_cluster import pipeline
from mpi_cluster.base.arrays import Array, Floats
from mpi_cluster.base.parameters import build, declared
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.sweep import sweep_table
from mpi_cluster.errors import UserError
from mpi_cluster.estimators.by_row import ByRow, with_row_columns
from mpi_cluster.estimators.cluster_table import lazy_table, table_from, without_points
from mpi_cluster.estimators.inputs import agreeing_on_faults, cloud_of
from mpi_cluster.kernels.estimators.fitted_arrays import as_int64
from mpi_cluster.methods.base import Method
from mpi_cluster.points.angles import latitude_place, planar_warning
from mpi_cluster.points.cloud import ROLES, Cloud
from mpi_cluster.points.column_scales import SCALE, Scale
from mpi_cluster.points.space import SPHERES
from mpi_cluster.storage.contents import Clusters


@dataclass(kw_only=True, eq=False, repr=False)
class Estimator(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """A subclass also inherits a method, whose parameters become its keywords.

    `scale` is a factor for each column, or "standard". `n_jobs` is the number of threads; None or
    -1 takes as many as the command would. With `comm`, an mpi4py communicator, every rank passes
    its own rows and gets their global labels.

    After `fit`: `labels_`, `n_clusters_`, `clusters_`, and each value that the method chose or
    found, under its name in the result file with an underscore added.
    """

    _method: ClassVar[type[Method]]

    scale: Any = None
    n_jobs: int | None = None
    comm: Any = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of X, which is left as it is."""
        return self._refit(X, ByRow())

    @property
    def clusters_(self) -> Clusters[Array]:
        """Each cluster's `size`, `centroid`, `lower`, `upper` and shape, as in a result file.

        After a fit with groups, also its `group` and, where there is an eps, `next` and `track`.
        After one with times, its `first_time`, `last_time` and `duration`.
        It is made at its first use, which is collective if the fit was.
        """
        check_is_fitted(self, "labels_")
        kept = vars(self).get("_lazy_table") or vars(self).get("_makings", {})  # in 0.2's pickles
        return table_from(kept, self.comm, self.n_jobs)

    def _refit(self, X: Any, given: ByRow) -> Self:
        for name in self._fitted_names(self):
            delattr(self, name)  # a fit that fails must not leave half of the last one
        for name in ("_lazy_table", "_apart"):
            self.__dict__.pop(name, None)
        self._fit(X, given)
        return self

    @staticmethod
    def _fitted_names(model: Any) -> list[str]:
        return [name for name in vars(model) if name.endswith("_") and name[0] != "_"]

    def _fit(self, X: Any, given: ByRow) -> None:
        with cloud_of(X, self.comm, self.n_jobs, given.weights, self._validated) as cloud:
            with agreeing_on_faults(cloud.comm):
                method, scale = build(self._method, self._method_keys()), self._factors(cloud.dims)
                space = method.space(cloud.dims)
                names = list(getattr(self, "feature_names_in_", ()))
                if space.metric in SPHERES and names and latitude_place(names):
                    raise UserError(
                        f"metric {space.metric} takes latitude, then longitude, but the columns "
                        f"are {names[0]}, then {names[1]}. Swap them."
                    )
            settings = vars(method), np.asarray(scale).tolist()
            if cloud.comm.total(cloud.comm.broadcast(settings) != settings):
                raise UserError("Every rank must give the estimator the same parameters.")
            if warning := planar_warning(space.metric, names):
                cloud.log.warn(warning)
            cloud, given_types = with_row_columns(replace(cloud, names=names), given)
            self._cluster(cloud, method, scale)
            self._lazy_table["given_types"] = given_types

    def _cluster(self, cloud: Cloud, method: Any, given: Scale) -> None:
        scale = pipeline.scale_factors(cloud, method, given)
        result = pipeline.cluster(cloud, method, scale)
        self._keep(cloud, method.as_run(result), scale, result)

    def _validated(self, X: Any, **options: Any) -> Any:
        # scikit-learn's search for a DataFrame takes a quarter of a small fit.
        if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in (np.float64, np.float32):
            self.n_features_in_ = X.shape[1]
            return np.ascontiguousarray(X)
        return validate_data(self, X, **options)

    def _method_keys(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in declared(self._method)}

    def _factors(self, dims: int) -> Scale:
        if self.scale is None:
            return None
        factors = SCALE.check("scale", self.scale)
        if isinstance(factors, str):
            return factors
        if len(factors) != dims:
            raise UserError(f"scale has {len(factors)} factors for {dims} columns.")
        return np.array(factors)

    def _keep(self, cloud: Cloud, method: Any, scale: Floats | None, result: Clustering) -> None:
        found = result.chosen | result.facts | result.found
        for name, column in result.tables.get("method", {}).items():
            found[name] = cloud.comm.concatenate(column)
        self.__dict__.update({f"{name}_": value for name, value in found.items()})
        self.scale_ = scale
        self.labels_, self.n_clusters_ = as_int64(result.labels, cloud.threads), result.count
        space, ranks = method.space(cloud.dims), cloud.comm.size
        self._lazy_table = lazy_table(cloud.points, result.labels, space, ranks, cloud.threads)
        # Copies, since the columns may be the caller's.
        columns = {ROLES[role]: each.copy() for role, each in cloud.columns.items()}
        self._lazy_table |= {"columns": columns, "scale": scale, "eps": result.chosen.get("eps")}
        self._apart = cloud.groups is not None or cloud.times is not None
        if sweep := sweep_table(cloud, result.sweep):
            labels = np.array([each.labels for each in result.sweep], np.int64)
            self.sweep_ = Bunch(labels=labels, **sweep)

    def __sklearn_clone__(self) -> Self:
        bare = object.__new__(type(self))
        bare.__dict__.update(vars(self), comm=None)  # a communicator cannot be copied
        clone: Self = BaseEstimator.__sklearn_clone__(bare)
        clone.comm = self.comm
        return clone

    def __getstate__(self) -> dict[str, Any]:
        # A communicator means nothing in another process.
        state = {**super().__getstate__(), "comm": None}
        if "_lazy_table" in state:
            state["_lazy_table"] = without_points(self._lazy_table, self.n_jobs)
        return state
