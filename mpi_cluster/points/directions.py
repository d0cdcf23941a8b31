"""Unit vectors without their float64 copy, for searches that can divide as they go."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Points
from mpi_cluster.kernels.points.embedding import row_lengths
from mpi_cluster.points.cloud import Cloud


@dataclass(frozen=True, kw_only=True)
class Directions(Cloud):
    """Each point stands for itself over its length. Samples and parts are divided."""

    lengths: Floats

    def divided(self) -> Cloud:
        return self.with_points(self.points / self.lengths[:, None])

    def with_points(self, points: Points) -> Cloud:
        return replace(Cloud(**_fields_of(self)), points=points)

    def part(self, rows: Array, weighted: bool = True) -> Cloud:
        part = self.with_points(self.points).part(rows, weighted)
        return part.with_points(part.points / self.lengths[rows, None])

    def sample(self, size: int) -> Points:
        rows = self.sample_rows(size)
        return self.comm.concatenate(self.points[rows] / self.lengths[rows, None])


def undivided(cloud: Cloud) -> Directions | None:
    """None if some row is all zeros, or too long or short to be divided at once. Collective."""
    lengths = row_lengths(cloud.points, cloud.threads)
    if cloud.comm.total(not np.all(lengths > 0)):
        return None
    return Directions(**_fields_of(cloud), lengths=lengths)


def _fields_of(cloud: Cloud) -> dict[str, Any]:
    return {field.name: getattr(cloud, field.name) for field in fields(Cloud)}
