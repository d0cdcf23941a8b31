"""What every method is: declared parameters, and a recipe from a cloud to a clustering."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mpi_cluster.base.arrays import Floats
from mpi_cluster.base.parameters import COUNT, parameter
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space


# Estimators inherit these fields, and need scikit-learn's own repr and identity.
@dataclass(kw_only=True, eq=False, repr=False)
class Method:
    name: ClassVar[str]
    takes_weights: ClassVar[bool] = False

    min_cluster_size: int = parameter(
        COUNT, "Smaller clusters become noise, and the rest are renumbered in order.", 1
    )

    def check_shape(self, rows: int, dims: int) -> None:
        """Raise `UserError` for what the input's shape alone rules out, before any work."""

    def check_units(self, dims: int, scale: Floats | None) -> None:
        """The same for lengths, in columns that will be multiplied by `scale`."""

    def space(self, dims: int) -> Space:
        """How the method measures distance between rows of the input."""
        return Space()

    def cluster(self, cloud: Cloud) -> Clustering:
        """Collective. The cloud has at least one point, and every coordinate is finite."""
        raise NotImplementedError

    def cluster_nothing(self) -> Clustering:
        """The answer for an input with no rows."""
        return Clustering(np.empty(0, np.int32), 0)

    def bytes_per_point(self, dims: int, itemsize: int, ranks: int) -> float:
        """Peak working memory for each point of a rank, beyond the input itself."""
        return 8
