"""LAS and LAZ point clouds. x, y and z get the header's scales and offsets, in float64."""

import errno
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import laspy
import lazrs
import numpy as np

from mpi_cluster.base.arrays import Array
from mpi_cluster.errors import UserError
from mpi_cluster.formats.crs import EAST, NORTH
from mpi_cluster.formats.fields import Field
from mpi_cluster.formats.las.crs import crs_of
from mpi_cluster.formats.las.header import complete_header, descriptors
from mpi_cluster.formats.las.labelled import waveforms_of, write_labelled
from mpi_cluster.formats.reader import Added, Batches, SequentialReader, Tables
from mpi_cluster.formats.settings import InputSettings
from mpi_cluster.formats.spool import Spool

SCALED = {"X": "x", "Y": "y", "Z": "z"}
POINTWISE = b"\x01\x00"  # the first field of the LASzip record: its compressor
CHUNK_SIZE, VARYING = slice(12, 16), b"\xff" * 4  # another field, and one of its values
GPS_TIMES = ("seconds of the GPS week", "adjusted standard GPS time")  # by the header's flag
BATCH_POINTS = 400_000  # whole chunks of the usual 50,000, which threads share


class LasReader(SequentialReader):
    suffixes = (".las", ".laz")

    def __init__(self, path: Path, settings: InputSettings) -> None:
        super().__init__(path, settings)
        with self._opened() as file:
            header = file.header
            compressor = _compressor(header)
            empty = laspy.ScaleAwarePointRecord.zeros(1, header=header)
        self.rows, self._compressed = header.point_count, header.are_points_compressed
        self._seekable = compressor[CHUNK_SIZE] != VARYING
        self._no_data = _no_data(header)
        names = [SCALED.get(name, name) for name in header.point_format.dimension_names]
        values = {name: np.asarray(empty[name]) for name in names}
        self.findings.crs, geographic = crs_of(header)
        units = {"gps_time": GPS_TIMES[header.global_encoding.gps_time_type]}
        units |= {"x": EAST, "y": NORTH} if geographic else {}
        self.fields = [
            Field(name, each.dtype, indices=range(each.size), unit=units.get(name, ""))
            for name, each in values.items()
        ]
        scalings = [header, *header.point_format.extra_dimensions]
        scaled = [np.ravel([it.scales, it.offsets]).tolist() for it in scalings]
        self._form = empty.array.dtype, scaled, units["gps_time"]
        self._standard = {*SCALED.values(), *header.point_format.standard_dimension_names}
        self._has_waveforms = bool(waveforms_of(path, header))
        self._spool: Spool | None = None
        self.findings.coordinates += SCALED.values()
        self.findings.withheld = "withheld"

    def expect_copy(self, spool: Spool) -> None:
        if self._compressed:
            self._spool = spool

    def batches(self, fields: Sequence[Field], start: int) -> Batches:
        for first, points in self._points(start):
            if self._spool is not None:
                self._spool.keep((self.path, first), points.array)
            yield first, [_values(points, it.name, self._no_data.get(it.name)) for it in fields]

    def tables(self) -> Tables:
        from mpi_cluster.formats.arrow_tables import from_arrays

        for _, points in self._points():
            yield from_arrays({name: np.asarray(points[name]) for name in self.names})

    def copy_obstacle(self, added: list[str], others: Sequence[Any]) -> str | None:
        if any(other._form != self._form for other in others):
            return "the inputs differ in their dimensions, scales or offsets"
        if others and any(it._has_waveforms for it in (self, *others)):
            return "each input's points refer to its own waveforms"
        for name in self._standard.intersection(added):
            return f"{name} is a standard dimension, which cannot hold labels"
        return None

    def copy_with(self, added: Added, draft: Path, others: Sequence[Any]) -> None:
        with self._opened() as file:
            header = file.header
        compress = {".laz": True, ".las": False}.get(draft.suffix.lower(), self._compressed)
        records = (points.array for table in (self, *others) for _, points in table._points())
        try:
            write_labelled(self.path, header, records, draft, compress, added)
        except lazrs.LazrsError as error:  # it hides the system's own error
            raise OSError(errno.EIO, f"{error}, as on a full disk") from None

    def _points(self, start: int = 0) -> Iterator[tuple[int, laspy.ScaleAwarePointRecord]]:
        with self._opened() as file:
            header = file.header
            for first in range(start - start % BATCH_POINTS, max(self.rows, 1), BATCH_POINTS):
                kept = self._spool and self._spool.fetch((self.path, first))
                if kept:
                    form = header.point_format, header.scales, header.offsets
                    yield (
                        first,
                        laspy.ScaleAwarePointRecord(np.frombuffer(kept, self._form[0]), *form),
                    )
                    continue
                self._advance(file, first)
                points = file.read_points(BATCH_POINTS)
                if len(points) < min(BATCH_POINTS, self.rows - first):
                    raise UserError(
                        f"The file is truncated: it has {first + len(points):,} of its "
                        f"{self.rows:,} points. Copy it again."
                    )
                yield first, points

    def _advance(self, file: laspy.LasReader, row: int) -> None:
        """Among chunks of varying size, as COPC has, lazrs would seek to the wrong point."""
        if self._seekable and file.points_read != row:
            file.seek(row)
        for _ in range(file.points_read, row, BATCH_POINTS):
            file.read_points(BATCH_POINTS)

    @contextmanager
    def _opened(self) -> Iterator[laspy.LasReader]:
        try:
            with laspy.open(self.path, read_evlrs=False) as file:
                complete_header(self.path, file.header)
                yield file
        except UserError:
            raise
        except (laspy.LaspyException, lazrs.LazrsError, ValueError) as error:
            raise UserError(f"The file is truncated or damaged ({error}). Copy it again.") from None


def _compressor(header: laspy.LasHeader) -> bytes:
    """The LASzip record. lazrs panics on the compressor that LASzip had before 2011."""
    records = header.vlrs.get("LasZipVlr") if header.are_points_compressed else []
    record: bytes = records[0].record_data if records else b""
    if record.startswith(POINTWISE):
        raise UserError(
            "This is LAZ with the old pointwise compressor. Compress it again, with "
            "`laszip -i OLD.laz -o NEW.laz` or `pdal translate OLD.laz NEW.laz`."
        )
    return record


def _no_data(header: laspy.LasHeader) -> dict[str, Array]:
    """The stored value that marks each extra dimension as missing, where it has one."""
    return {
        name: extra.no_data
        for name, extra in descriptors(header).items()
        if extra.data_type and extra.no_data is not None
    }


def _values(points: laspy.ScaleAwarePointRecord, name: str, no_data: Array | None) -> Array:
    values = np.asarray(points[name])
    if no_data is None or not (absent := points.array[name] == no_data).any():
        return values
    return np.where(absent, np.nan, values)
