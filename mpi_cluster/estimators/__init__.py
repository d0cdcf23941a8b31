"""The Python interface: each method as a scikit-learn estimator, and `fcho`."""

from dataclasses import dataclass

from mpi_cluster.estimators.auto import AutoCluster
from mpi_cluster.estimators.base import Estimator
from mpi_cluster.estimators.dbscan import AFDBSCAN, DBSCAN
from mpi_cluster.estimators.hdbscan import HDBSCAN
from mpi_cluster.estimators.hierarchy import fcho
from mpi_cluster.estimators.peaks import Peaks
from mpi_cluster.estimators.snn import SNN
from mpi_cluster.methods.curd.method import Curd
from mpi_cluster.methods.grid_density.method import DensityGrid
from mpi_cluster.methods.grid_gradient.method import GradientGrid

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
    "fcho",
]


@dataclass(kw_only=True, eq=False, repr=False)
class CURD(Estimator, Curd):
    """Clustering using references and density. The keywords are those of `method.name: curd`."""

    _method = Curd


@dataclass(kw_only=True, eq=False, repr=False)
class GridGradient(Estimator, GradientGrid):
    """Regions between the edges of a density grid. The keywords are those of `grid-gradient`."""

    _method = GradientGrid


@dataclass(kw_only=True, eq=False, repr=False)
class GridDensity(Estimator, DensityGrid):
    """Dense cells that share a face. The keywords are those of `method.name: grid-density`."""

    _method = DensityGrid


for _public in (name for name in __all__ if name[0].isupper()):
    globals()[_public].__module__ = "mpi_cluster"  # a pickle then names no module that could move
