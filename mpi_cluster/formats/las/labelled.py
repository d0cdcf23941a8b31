"""A LAS or LAZ file with labels, as further extra dimensions."""

import struct
from collections.abc import Iterable
from copy import deepcopy
from pathlib import Path
from typing import BinaryIO

import laspy
import numpy as np
from laspy.point.dims import DimensionInfo
from laspy.vlrs.known import ExtraBytesStruct

from mpi_cluster.base.arrays import Array
from mpi_cluster.formats.files import copy_bytes
from mpi_cluster.formats.las.header import EXTRA_BYTES, UNDOCUMENTED, descriptors, extended_records
from mpi_cluster.formats.reader import LABEL_DESCRIPTION, Added
from mpi_cluster.formats.records import with_fields

OLDEST_WRITTEN = laspy.header.Version(1, 1)  # by laspy. 1.0 has the same layout
INDEX = "copc"  # a cloud-optimised file's, which is of byte offsets that change
DATA_TYPES = {"|b1": 1, "<i4": 6, "<i8": 8, "<f4": 9, "<f8": 10}
# Places in the header.
LEGACY_COUNTS, WAVEFORMS, EXTENDED_RECORDS = range(107, 131), 227, 235


def write_labelled(
    path: Path,
    original: laspy.LasHeader,
    records: Iterable[Array],
    draft: Path,
    compress: bool,
    added: Added,
) -> None:
    header = _labelled_header(original, added)
    options = {"do_compress": compress, "encoding_errors": "ignore", "closefd": False}
    with draft.open("w+b") as stream:  # after a failed write, laspy would leave its own open
        with laspy.open(stream, "w", header=header, **options) as file:
            dtype = header.point_format.dtype()
            for points in records:
                labelled = with_fields(points, dtype, added.take(len(points)))
                file.write_points(laspy.PackedPointRecord(labelled, header.point_format))
            if alone := file.header.point_count == original.point_count:
                # laspy's may differ in the last bit.
                file.header.mins, file.header.maxs = original.mins, original.maxs
        if alone:  # laspy leaves them out of LAS 1.4
            stream.seek(LEGACY_COUNTS.start)
            copy_bytes(path, LEGACY_COUNTS, stream)
        _append_records(path, original, stream)


def waveforms_of(path: Path, header: laspy.LasHeader) -> int | None:
    """The offset of the waveform data, if they are within the file."""
    start: int = header.start_of_waveform_data_packet_record
    return start if header.offset_to_point_data <= start < path.stat().st_size else None


def _labelled_header(original: laspy.LasHeader, added: Added) -> laspy.LasHeader:
    """A header with the added dimensions.

    Its Extra Bytes record is given to laspy as plain bytes, since laspy would otherwise write every
    descriptor anew.
    """
    header = deepcopy(original)
    header.version = max(header.version, OLDEST_WRITTEN)
    form, described = header.point_format, descriptors(header)
    extra, last = {each.name: each for each in form.extra_dimensions}, []
    if (rest := form.dimensions[-1]).description == UNDOCUMENTED:
        count = rest.num_bits // 8
        # Their count is stored as the options, where laspy takes two bits for a scale's.
        if count < 256 and not count & 0b11000:
            described[rest.name] = _descriptor(rest.name, 0, count, rest.description)
        else:
            last = [extra.pop(rest.name)]
    for place, name in enumerate(added.names):
        kind = added.dtype[name]
        extra[name] = DimensionInfo.from_extra_bytes_param(
            laspy.ExtraBytesParams(name, np.uint8 if kind.kind == "b" else kind)
        )
        described[name] = _descriptor(
            name, DATA_TYPES[kind.str], 0, "" if place else LABEL_DESCRIPTION
        )
    form.dimensions[:] = [*form.standard_dimensions, *extra.values(), *last]
    content = b"".join(bytes(described[name]) for name in extra)
    header.vlrs[:] = [
        *(it for it in header.vlrs if _is_kept(it.user_id, it.record_id)),
        laspy.VLR(*EXTRA_BYTES, "Extra Bytes Record", content),
    ]
    return header


def _descriptor(name: str, data_type: int, options: int, description: str) -> ExtraBytesStruct:
    content = struct.pack("2xBB32s124x32s", data_type, options, name.encode(), description.encode())
    return ExtraBytesStruct.from_buffer_copy(content)


def _is_kept(user_id: str, record_id: int) -> bool:
    return user_id != INDEX and (user_id, record_id) != EXTRA_BYTES


def _append_records(path: Path, original: laspy.LasHeader, stream: BinaryIO) -> None:
    """The extended records, and the waveforms, which only from LAS 1.4 are one of those."""
    records = extended_records(path, original)
    spans = [it.span for it in records if _is_kept(it.user_id, it.record_id)]
    places = {EXTENDED_RECORDS: struct.pack("<QI", stream.seek(0, 2), len(spans))} if spans else {}
    waveforms = waveforms_of(path, original)
    if waveforms and not any(waveforms in span for span in spans):
        later = [it.span.start for it in records if it.span.start > waveforms]
        spans.append(range(waveforms, min(later, default=path.stat().st_size)))
    for span in spans:
        start = stream.seek(0, 2)
        copy_bytes(path, span, stream)
        if waveforms and waveforms in span:
            places[WAVEFORMS] = struct.pack("<Q", start + waveforms - span.start)
    for place, content in places.items():
        stream.seek(place)
        stream.write(content)
