"""A LAS or LAZ file with labels, as further extra dimensions."""

from collections.abc import Iterable
from copy import deepcopy
from pathlib import Path

import laspy
import numpy as np

from mpi_cluster.base.arrays import Array
from mpi_cluster.formats.reader import Added
from mpi_cluster.formats.records import with_fields

MEANING = "-1 noise, -2 left out"
OLDEST_WRITTEN = laspy.header.Version(1, 1)  # by laspy. 1.0 has the same layout


def write_labelled(
    original: laspy.LasHeader, records: Iterable[Array], draft: Path, compress: bool, added: Added
) -> None:
    header = deepcopy(original)
    header.version = max(header.version, OLDEST_WRITTEN)
    # A cloud-optimised file's index is of byte offsets, which change.
    for held in filter(None, (header.vlrs, header.evlrs)):
        held[:] = [record for record in held if record.user_id != "copc"]
    for place, name in enumerate(added.names):
        kind = np.dtype(np.uint8) if added.dtype[name].kind == "b" else added.dtype[name]
        header.add_extra_dim(laspy.ExtraBytesParams(name, kind, "" if place else MEANING))
    with (
        draft.open("w+b") as stream,  # after a failed write, laspy would leave its own open
        laspy.open(
            stream, "w", header=header, do_compress=compress, encoding_errors="ignore"
        ) as file,
    ):
        dtype = header.point_format.dtype()
        for points in records:
            labelled = with_fields(points, dtype, added.take(len(points)))
            file.write_points(laspy.PackedPointRecord(labelled, header.point_format))
        if header.evlrs:
            file.write_evlrs(header.evlrs)
        if file.header.point_count == original.point_count:  # laspy's may differ in the last bit
            file.header.mins, file.header.maxs = original.mins, original.maxs
        _restore_extra_dimensions(file.header, original, len(added.names))


def _restore_extra_dimensions(
    header: laspy.LasHeader, original: laspy.LasHeader, added: int
) -> None:
    """laspy describes them anew, without their `no_data` and with limits that it gets wrong."""
    described = header.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs
    for record in original.vlrs.get("ExtraBytesVlr")[:1]:
        described[: len(record.extra_bytes_structs)] = record.extra_bytes_structs
    for each in described[-added:]:
        each.options = 0
