"""What is read back from a result: its space, its input, and the points that can be drawn."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mpi_cluster.base.arrays import Floats
from mpi_cluster.base.parameters import listed
from mpi_cluster.errors import UserError
from mpi_cluster.formats.settings import InputSettings
from mpi_cluster.points.space import SPHERES, Space
from mpi_cluster.reporting.rows import Rows
from mpi_cluster.storage.contents import Result, Sliceable
from mpi_cluster.tables.fingerprints import fingerprint_of, is_known_by_content
from mpi_cluster.tables.reading import read_columns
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


def source_of(result: Stored, moved_to: Sequence[str] = (), option: str = "") -> Source:
    """The job's input, as it read it. `option` is how a user names its new place."""
    settings = InputSettings(**result.config["input"])
    if moved_to:
        settings = replace(settings, path=list(moved_to))
    for path in listed(settings.path) if option and not moved_to else []:
        if not Path(path).exists():
            raise UserError(
                f"The job's input {path} is no longer there. Name its new place with {option}."
            )
    source = Source.survey(settings)
    require_unchanged(source, result)
    return source.scaled() if space_of(result).metric in SPHERES else source


def require_unchanged(source: Source, result: Stored) -> None:
    found = fingerprint_of(source)
    if found != result.fingerprint:
        others = ", or another of its files," if len(source.files) > 1 else ""
        alike = found.rpartition("-")[0] == result.fingerprint.rpartition("-")[0]
        message = f"The input {source.files[0]}{others} has changed since the job read it."
        if alike and not is_known_by_content(source):
            message += (
                " A large file is known by its size and time: copy it with cp -p or rsync -t."
            )
        raise UserError(message)


def input_rows(result: Stored) -> Rows:
    source = source_of(result)
    return Rows(
        result.points,
        source.dims,
        lambda rows: read_columns(source, [source.coordinates], rows.start, rows.stop)[0][0],
        result.labels,
        result.groups.of_row if result.groups else None,
    )
