"""A LAS or LAZ file with labels, as one more extra dimension."""

import os
import shutil
import tempfile
from collections.abc import Hashable, Iterable
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

import laspy
import numpy as np

from mpi_cluster.base.arrays import Array
from mpi_cluster.formats.base import Labels
from mpi_cluster.storage.records import with_field

ROOM_TO_SPARE = 4  # times what a spool holds


class Spool:
    """Decompressed points in a file with no name, so that a copy need not decompress them again."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._file = folder, tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._places: dict[Hashable, tuple[int, int]] = {}  # offset and count

    @staticmethod
    @cache
    def within(folder: Path) -> "Spool":
        """One for all inputs, since a process may open only so many files."""
        return Spool(folder)

    def keep(self, key: Hashable, points: Array) -> None:
        end = self._file.seek(0, os.SEEK_END)
        room = shutil.disk_usage(self._folder).free > ROOM_TO_SPARE * (end + points.nbytes)
        if room and key not in self._places:
            self._file.write(points.view(np.uint8).data)
            self._places[key] = end, len(points)

    def fetch(self, key: Hashable, dtype: np.dtype[Any]) -> Array | None:
        if key not in self._places:
            return None
        offset, count = self._places[key]
        self._file.seek(offset)
        return np.frombuffer(self._file.read(count * dtype.itemsize), dtype)


def write_labelled(
    original: laspy.LasHeader, records: Iterable[Array], draft: Path, compress: bool, labels: Labels
) -> None:
    header = deepcopy(original)
    # A cloud-optimised file's index is of byte offsets, which change.
    for held in filter(None, (header.vlrs, header.evlrs)):
        held[:] = [record for record in held if record.user_id != "copc"]
    header.add_extra_dim(laspy.ExtraBytesParams(labels.name, labels.dtype, "-1 noise, -2 left out"))
    with laspy.open(
        draft, "w", header=header, do_compress=compress, encoding_errors="ignore"
    ) as file:
        dtype = header.point_format.dtype()
        for points in records:
            labelled = with_field(points, dtype, labels.take(len(points)))
            file.write_points(laspy.PackedPointRecord(labelled, header.point_format))
        if header.evlrs:
            file.write_evlrs(header.evlrs)
        if file.header.point_count == original.point_count:  # laspy's may differ in the last bit
            file.header.mins, file.header.maxs = original.mins, original.maxs
        _restore_extra_dimensions(file.header, original)


def _restore_extra_dimensions(header: laspy.LasHeader, original: laspy.LasHeader) -> None:
    """laspy describes them anew, without their `no_data` and with limits that it gets wrong."""
    described = header.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs
    for record in original.vlrs.get("ExtraBytesVlr")[:1]:
        described[: len(record.extra_bytes_structs)] = record.extra_bytes_structs
    described[-1].options = 0
