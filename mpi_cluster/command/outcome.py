"""All that a job has found so far. Each step adds to it, and the outputs are written from it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.table import ClusterTable
from mpi_cluster.command.reading import Share
from mpi_cluster.methods.base import Method
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space

if TYPE_CHECKING:
    from mpi_cluster.clusters.shapes import ClusterShapes


@dataclass(frozen=True)
class Outcome:
    """Its dictionaries go into the outputs as they are, so a step needs no writer of its own."""

    share: Share
    method: Method
    scale: Floats | None
    clustering: Clustering
    table: ClusterTable
    origins: dict[str, Array] = field(default_factory=dict)  # the table's columns after `size`
    columns: dict[str, Array] = field(default_factory=dict)  # and its last ones
    zones: dict[str, str | None] = field(default_factory=dict)  # of those that hold dates
    # For the result, by group and name: this rank's slice of each dataset, or the whole of it.
    sliced: dict[str, dict[str, Array]] = field(default_factory=dict)
    whole: dict[str, dict[str, Array]] = field(default_factory=dict)

    @property
    def cloud(self) -> Cloud:
        return self.share.cloud

    @property
    def space(self) -> Space:
        return self.method.space(self.cloud.dims)

    @cached_property
    def shapes(self) -> "ClusterShapes":
        """Several steps need the peaks, and it finds them once."""
        from mpi_cluster.clusters.shapes import ClusterShapes

        return ClusterShapes(self.cloud, self.clustering.labels, self.table, self.space, self.scale)

    @property
    def input_peak_rows(self) -> Ints:
        """Counting the rows that were left out too. Collective."""
        if not self.share.left_out:
            return self.shapes.peak_rows
        rows = self.shapes.at_peak(self.share.kept.rows(self.cloud))
        return np.where(self.table.size > 0, rows, -1)

    @property
    def cluster_columns(self) -> dict[str, Array]:
        """This rank's slice of the whole table, in order."""
        table = self.table
        boxes = {"centroid": table.centroid, "lower": table.lower, "upper": table.upper}
        return {"size": table.size} | self.origins | boxes | self.columns
