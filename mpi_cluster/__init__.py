"""Exact, fast density clustering, from a laptop to a supercomputer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mpi_cluster.base.version import VERSION

# This loads OpenMP, since threadpool_limits reaches only the libraries that are loaded.
from mpi_cluster.kernels.base import jobs as _jobs  # noqa: F401

if TYPE_CHECKING:
    from mpi_cluster.estimators import (
        AFDBSCAN,
        CURD,
        DBSCAN,
        HDBSCAN,
        SNN,
        AutoCluster,
        GridDensity,
        GridGradient,
        Peaks,
        fcho,
    )
    from mpi_cluster.estimators.dbscan import dbscan
    from mpi_cluster.storage.result import read_result

__version__ = VERSION
__all__ = [
    "AFDBSCAN",
    "CURD",
    "DBSCAN",
    "HDBSCAN",
    "SNN",
    "AutoCluster",
    "GridDensity",
    "GridGradient",
    "Peaks",
    "dbscan",
    "fcho",
    "read_result",
]
_HOMES = {"dbscan": "estimators.dbscan", "read_result": "storage.result"}


def __getattr__(name: str) -> Any:
    # On demand, because scikit-learn takes a second to import and every rank would pay it.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'estimators')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
