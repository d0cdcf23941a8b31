"""LAS and LAZ point clouds. x, y and z get the header's scales and offsets, in float64."""

from pathlib import Path

import laspy
import lazrs
import numpy as np

from mpi_cluster.errors import UserError
from mpi_cluster.formats.base import Batches, Options, choose_columns, row_ranges

SCALED = {"X": "x", "Y": "y", "Z": "z"}


def read(path: Path, options: Options, notes: list[str]) -> Batches:
    try:
        with laspy.open(path) as file:
            yield from _batches(file, options, notes)
    except UserError:
        raise
    except (laspy.LaspyException, lazrs.LazrsError, ValueError) as error:
        raise UserError(f"The file is truncated or damaged ({error}). Copy it again.") from None


def _batches(file: laspy.LasReader, options: Options, notes: list[str]) -> Batches:
    layout, total = file.header.point_format, file.header.point_count
    names = [SCALED.get(name, name) for name in layout.dimension_names]
    chosen = choose_columns(names, [True] * len(names), options, notes)
    for start, stop in row_ranges(total, layout.size):
        points = file.read_points(stop - start)
        if start + len(points) < stop:
            raise UserError(
                f"The file is truncated: it has {start + len(points):,} of its {total:,} points. "
                "Copy it again."
            )
        yield {names[place]: np.asarray(points[names[place]]) for place in chosen}
