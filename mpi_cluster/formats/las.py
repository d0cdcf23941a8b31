"""LAS and LAZ point clouds. x, y and z get the header's scales and offsets, in float64."""

from pathlib import Path

import laspy
import lazrs
import numpy as np

from mpi_cluster.base.arrays import Array
from mpi_cluster.errors import UserError
from mpi_cluster.formats.base import Batches, Findings, Options, choose_columns, row_ranges

SCALED = {"X": "x", "Y": "y", "Z": "z"}
POINTWISE = b"\x01\x00"  # the first field of the LASzip record: its compressor


def read(path: Path, options: Options, findings: Findings) -> Batches:
    try:
        with laspy.open(path) as file:
            yield from _batches(file, options, findings)
    except UserError:
        raise
    except (laspy.LaspyException, lazrs.LazrsError, ValueError) as error:
        raise UserError(f"The file is truncated or damaged ({error}). Copy it again.") from None


def _batches(file: laspy.LasReader, options: Options, findings: Findings) -> Batches:
    _require_chunked(file.header)
    layout, total = file.header.point_format, file.header.point_count
    names = [SCALED.get(name, name) for name in layout.dimension_names]
    chosen = [
        names[place] for place in choose_columns(names, [True] * len(names), options, findings)
    ]
    findings.coordinates += SCALED.values()
    no_data, withheld = _no_data(file.header), 0
    for start, stop in row_ranges(total, layout.size):
        points = file.read_points(stop - start)
        if start + len(points) < stop:
            raise UserError(
                f"The file is truncated: it has {start + len(points):,} of its {total:,} points. "
                "Copy it again."
            )
        kept = np.asarray(points["withheld"]) == 0
        withheld += len(kept) - int(np.count_nonzero(kept))
        rows = slice(None) if kept.all() else kept
        yield {name: _values(points, name, no_data.get(name))[rows] for name in chosen}
    if withheld:
        findings.notes.append(
            f"Points left out, since they are flagged as withheld: {withheld:,}. Labels follow the "
            "other points."
        )


def _require_chunked(header: laspy.LasHeader) -> None:
    """lazrs panics on the compressor that LASzip had before 2011."""
    records = header.vlrs.get("LasZipVlr") if header.are_points_compressed else []
    if any(record.record_data.startswith(POINTWISE) for record in records):
        raise UserError(
            "This is LAZ with the old pointwise compressor. Compress it again, with "
            "`laszip -i OLD.laz -o NEW.laz` or `pdal translate OLD.laz NEW.laz`."
        )


def _no_data(header: laspy.LasHeader) -> dict[str, Array]:
    """The stored value that marks each extra dimension as missing, where it has one."""
    return {
        extra.format_name(): extra.no_data
        for record in header.vlrs.get("ExtraBytesVlr")
        for extra in record.extra_bytes_structs
        if extra.data_type and extra.no_data is not None
    }


def _values(points: laspy.ScaleAwarePointRecord, name: str, no_data: Array | None) -> Array:
    values = np.asarray(points[name])
    if no_data is None or not (absent := points.array[name] == no_data).any():
        return values
    return np.where(absent, np.nan, values)
