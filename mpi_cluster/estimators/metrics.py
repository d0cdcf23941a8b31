"""scikit-learn's ways of naming a metric, and which of them the kernels have."""

import math
from numbers import Real
from typing import Any

from mpi_cluster.errors import UserError
from mpi_cluster.estimators.inputs import warn_caller
from mpi_cluster.points.space import METRICS

METRIC_NAMES = {
    **{name: name for name in METRICS},
    "l1": "manhattan",
    "cityblock": "manhattan",
    "l2": "euclidean",
    "infinity": "chebyshev",
}
MINKOWSKI: dict[Any, str] = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}


class ForeignMetric(UserError):
    """The kernels lack this metric. The message is the keywords that ask for it."""


def own_metric(metric: Any, metric_params: Any, p: Any) -> str:
    """The name in METRICS for scikit-learn's three keywords. Raises `ForeignMetric` if none."""
    if not isinstance(metric, str):
        raise ForeignMetric("a callable metric" if callable(metric) else f"metric={metric!r}")
    options = dict(metric_params or {})
    power = options.pop("p", 2 if p is None else p)
    if options:
        raise ForeignMetric(f"metric_params {', '.join(options)}")
    if metric in METRIC_NAMES:
        return METRIC_NAMES[metric]
    if metric not in ("minkowski", "p"):
        raise ForeignMetric(f"metric={metric!r}")
    if not isinstance(power, Real) or power not in MINKOWSKI:
        raise ForeignMetric(f"metric={metric!r} with p={power!r}")
    return MINKOWSKI[power]


def warn_of_two_powers(metric_params: Any, p: Any) -> None:
    """In scikit-learn's words and category, which its users' warning filters match."""
    if p is not None and "p" in (metric_params or {}):
        warn_caller(
            "Parameter p is found in metric_params. The corresponding parameter from __init__ is "
            "ignored.",
            SyntaxWarning,
        )
