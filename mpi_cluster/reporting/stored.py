"""What the report reads from a result: its space, and the points that can be drawn."""

from typing import Any

import numpy as np

from mpi_cluster.base.arrays import Floats
from mpi_cluster.errors import UserError
from mpi_cluster.formats.settings import InputSettings
from mpi_cluster.points.space import SPHERES, Space
from mpi_cluster.reporting.rows import Rows
from mpi_cluster.storage.result import Result, Sliceable
from mpi_cluster.tables.source import Source

Stored = Result[Sliceable]


def space_of(result: Stored) -> Space:
    periods = result.method.get("periodic")
    if periods is not None:
        periods = tuple(np.broadcast_to(periods, len(result.column_names)).tolist())
    return Space(result.method.get("metric", "euclidean"), periods)


def drawn_value(result: Stored, key: str) -> Any:
    """A key of the method. Of a sweep, it is the first value, whose labels are drawn."""
    value = result.method[key]
    return value[0] if result.sweep and key in result.sweep.values else value


def in_metres(result: Stored, key: str) -> bool:
    return key == "eps" and result.method.get("metric") == "geographic"


def scale_of(result: Stored) -> Floats:
    """Angles were scaled as they were read."""
    scale = None if space_of(result).metric in SPHERES else result.config["input"].get("scale")
    return np.array(scale or [1] * len(result.column_names), float)


def reference_rows(result: Stored) -> Rows:
    points, labels = result.found["references"], result.found["reference_labels"]
    return Rows(len(points), len(result.column_names), points.__getitem__, labels)


def centre_rows(result: Stored) -> Rows:
    centres = result.clusters.centroid.__getitem__
    return Rows(result.count, len(result.column_names), centres, range(result.count))


def input_rows(result: Stored) -> Rows:
    source = Source.survey(InputSettings(**result.config["input"]))
    source = source.scaled() if space_of(result).metric in SPHERES else source
    if source.fingerprint() != result.fingerprint:
        others = ", or another of its files," if len(source.files) > 1 else ""
        raise UserError(f"The input {source.files[0]}{others} has changed since the job read it.")
    return Rows(
        result.points,
        source.dims,
        lambda rows: source.read_columns([source.coordinates], rows.start, rows.stop)[0][0],
        result.labels,
        result.groups.of_row if result.groups else None,
    )
