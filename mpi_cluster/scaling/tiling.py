"""Inputs of other sizes with the density of the user's own, so that eps keeps its meaning.

Copies of the points abut on a lattice over the first three axes. A part of a copy is its low end
along axis 0. The copies' rows are interleaved, so that no rank reads just the block it clusters.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Points
from mpi_cluster.command.settings import Config
from mpi_cluster.errors import UserError
from mpi_cluster.formats.reader import row_ranges
from mpi_cluster.formats.settings import InputSettings
from mpi_cluster.points.space import NORMS
from mpi_cluster.storage.atomic import creating
from mpi_cluster.storage.columns import write_columns
from mpi_cluster.tables.screening import CAUSES, KEPT, Screening
from mpi_cluster.tables.source import POINTS, Source

QUANTILE_ROWS = 1 << 20  # rows, to find where a part of a copy ends


def require_tileable(config: Config, source: Source) -> None:
    reads_snapshots = config.method.dataset is not None
    if set(source.roles) - {"weights"} or reads_snapshots:
        raise UserError(
            "--weak and --sizes copy only the points: not groups, times, heights or a box."
        )
    space = config.method.space(source.dims)
    if space.metric not in NORMS or space.periods is not None:
        raise UserError(
            "--weak and --sizes lay copies of the points side by side, which needs open, flat "
            "space. Override method.metric=euclidean or method.periodic=null."
        )
    if config.input.scale == "standard":
        raise UserError(
            "Copies side by side have other standard deviations, so --weak and --sizes need "
            "input.scale as a list. The config in a result of this job has it."
        )
    if points_in(source) == 0:
        raise UserError("The input has no points to tile.")


def points_in(source: Source) -> int:
    """The rows that a job does not leave out."""
    return sum(len(points) for points, _ in _pieces(source, 8 * source.dims))


def tiled(config: Config, source: Source, rows: int, folder: Path) -> Config:
    """The job on about `rows` points, which are written to `folder` at the first call."""
    path = folder / "inputs" / f"{rows}.h5"
    if not path.exists():
        with creating(path, overwrite=False) as draft:
            write_columns(draft, _batches(source, rows))
    weights = "weights" if source.weighted else None
    return replace(
        config,
        input=InputSettings(str(path), "points", scale=config.input.scale, weights=weights),
        parallel=replace(config.parallel, breakpoints=None),
    )


def _batches(source: Source, rows: int) -> Iterator[dict[str, Array]]:
    own = points_in(source)
    copies = -(-rows // own)
    lengths, first_axis = _survey(source)
    shifts = _lattice(copies, source.dims) * lengths
    last_share = rows / own - (copies - 1)
    last_end = np.quantile(first_axis, last_share, method="inverted_cdf")
    for points, weights in _pieces(source, shifts.nbytes):
        kept = np.ones((len(points), copies), bool)
        kept[:, -1] = (points[:, 0] <= last_end) | (last_share == 1)
        batch = {"points": (points[:, None] + shifts)[kept].astype(source.dtype)}
        if weights is not None:
            batch["weights"] = np.repeat(weights, kept.sum(axis=1))
        yield batch


def _pieces(source: Source, row_bytes: int) -> Iterator[tuple[Points, Floats | None]]:
    """The points that a job clusters, and their weights."""
    screening = Screening.of(source)
    for start, stop in row_ranges(source.rows, row_bytes):
        read = screening.read(start, stop)
        if (kept := read[CAUSES] == KEPT).any():
            yield read[POINTS][kept], read["weights"][kept, 0] if source.weighted else None


def _survey(source: Source) -> tuple[Floats, Floats]:
    """The sides of the points' box, and a sample of their first coordinates."""
    corners, sample = [], []
    for stored, _ in _pieces(source, 8 * source.dims):
        points = stored.astype(np.float64)
        corners += [points.min(axis=0), points.max(axis=0)]
        sample.append(points[:: max(source.rows // QUANTILE_ROWS, 1), 0].copy())
    return np.ptp(corners, axis=0), np.concatenate(sample)


def _lattice(copies: int, dims: int) -> Floats:
    """The first `copies` places of a lattice as near to a cube as will hold them."""
    shape = np.ones(min(dims, 3), int)
    while shape.prod() < copies:
        shape[shape.argmin()] += 1
    places = np.zeros((copies, dims))
    places[:, : len(shape)] = np.transpose(np.unravel_index(np.arange(copies), shape, order="F"))
    return places
