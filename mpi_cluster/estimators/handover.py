"""Drop-in replacements for scikit-learn's estimators, which get the fits that no kernel can do."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from importlib import import_module
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_array

from mpi_cluster.base.arrays import NOISE, point_type
from mpi_cluster.base.parameters import declared, one_of
from mpi_cluster.errors import UserError
from mpi_cluster.estimators.base import Estimator
from mpi_cluster.estimators.by_row import ByRow
from mpi_cluster.estimators.cluster_table import lazy_table
from mpi_cluster.estimators.inputs import unmasked
from mpi_cluster.estimators.integers import require_exact
from mpi_cluster.estimators.metrics import ForeignMetric, own_metric, warn_of_two_powers
from mpi_cluster.points.space import Space

ALGORITHMS = one_of("auto", "ball_tree", "kd_tree", "brute")


class DropIn(Estimator):
    """A subclass has all keywords of the class in `sklearn.cluster` that `_replaces` names."""

    _replaces: ClassVar[str]

    metric: Any
    metric_params: Any

    def _fit(self, X: Any, given: ByRow) -> None:
        need = self._foreign_need(X)
        if need is None or (self.comm is not None and self.comm.size > 1):
            super()._fit(X, given)
            return
        if given.groups is not None or given.times is not None:
            raise UserError(
                f"With {need} the work is scikit-learn's, which has no groups or times. Pass dense "
                "coordinates and one of mpi-cluster's metrics."
            )
        theirs, weights = self._their_estimator(need), given.weights
        with as_user_errors():
            rows = check_array(unmasked(X, "X"), accept_sparse="csr", ensure_all_finite=False)
            require_exact(X, rows)
            theirs.fit(X, **({} if weights is None else {"sample_weight": weights}))
        self._adopt(theirs)
        if self.metric == "precomputed" or not isinstance(rows, np.ndarray):
            self._lazy_table = {"reason": "clusters_ needs X to be dense coordinates."}
        else:
            points = np.ascontiguousarray(rows, point_type(rows.dtype))
            space = Space("haversine") if self.metric == "haversine" else Space()
            self._lazy_table = lazy_table(points, self.labels_.clip(NOISE), space, 1, 1)

    def _adopt(self, theirs: Any) -> None:
        """Take over the attributes of scikit-learn's fitted estimator."""
        self.__dict__.update({name: vars(theirs)[name] for name in self._fitted_names(theirs)})
        self.n_clusters_ = max(int(self.labels_.max()) + 1, 0)

    def _validated(self, X: Any, **options: Any) -> Any:
        # Here, since only some ranks may have sparse rows and all must raise.
        if self.comm is not None and (need := self._foreign_need(X)):
            raise UserError(
                f"With {need} the work is scikit-learn's, in one process. Remove comm, or pass "
                "dense coordinates and one of mpi-cluster's metrics."
            )
        return super()._validated(X, **options)

    def _method_keys(self) -> dict[str, Any]:
        warn_of_two_powers(self.metric_params, getattr(self, "p", None))
        return super()._method_keys() | {"metric": self._own_metric()}

    def _own_metric(self) -> str:
        return own_metric(self.metric, self.metric_params, getattr(self, "p", None))

    def _foreign_need(self, X: Any) -> str | None:
        """What in this fit only scikit-learn can do, if anything."""
        try:
            self._own_metric()
        except ForeignMetric as foreign:
            return str(foreign)
        # A DataFrame of sparse columns has the second.
        sparse = hasattr(X, "tocsr") or hasattr(getattr(X, "sparse", None), "to_coo")
        return "sparse input" if sparse else None

    def _their_estimator(self, need: str) -> Any:
        theirs = getattr(import_module("sklearn.cluster"), self._replaces)()  # slow to load
        shared = {name: getattr(self, name) for name in theirs.get_params()}
        if shared.get("cluster_selection_epsilon") == "auto":  # with a given size, that is 0
            shared["cluster_selection_epsilon"] = 0.0
        for each in fields(self):
            value = shared.get(each.name, getattr(self, each.name))
            if each.name in shared:
                word = isinstance(value, str) and each.name in declared(self._method)
                only_ours = word and value in ("auto", "geographic")
            else:
                unset = isinstance(value, type(each.default)) and value == each.default
                only_ours = not unset and each.name != "comm"
            if only_ours:
                raise UserError(
                    f"With {need} the work is scikit-learn's, which has no {each.name}={value!r}. "
                    "Change that, or pass dense coordinates and one of mpi-cluster's metrics."
                )
        return theirs.set_params(**shared)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.metric == "precomputed"
        return tags


@contextmanager
def as_user_errors() -> Iterator[None]:
    """What scikit-learn refuses is the user's mistake."""
    try:
        yield
    except UserError:
        raise
    except ValueError as error:
        raise UserError(str(error)) from error
