"""What laspy leaves out of a header: the records after the points, and some extra dimensions."""

import struct
from pathlib import Path
from typing import NamedTuple

import laspy
from laspy.vlrs.known import vlr_factory
from laspy.vlrs.vlrlist import VLRList

EVLR_HEAD = struct.Struct("<2x16sHQ32x")
EXTRA_BYTES = "LASF_Spec", 4
UNDOCUMENTED = "Un-registered ExtraBytes"  # laspy's description of bytes that no record describes


class ExtendedRecord(NamedTuple):
    """An extended record. That of waveforms may be too large to hold."""

    user_id: str
    record_id: int
    span: range  # with its head


def extended_records(path: Path, header: laspy.LasHeader) -> list[ExtendedRecord]:
    found, start, size = [], header.start_of_first_evlr, path.stat().st_size
    with path.open("rb") as file:
        for _ in range(header.number_of_evlrs):
            if start + EVLR_HEAD.size > size:
                raise laspy.LaspyException("an extended record lies past its end")
            file.seek(start)
            user, record_id, length = EVLR_HEAD.unpack(file.read(EVLR_HEAD.size))
            span = range(start, min(start + EVLR_HEAD.size + length, size))
            found.append(ExtendedRecord(user.split(b"\0")[0].decode("latin-1"), record_id, span))
            start = span.stop
    return found


def complete_header(path: Path, header: laspy.LasHeader) -> None:
    """Read the extended records that describe the points, and join those of Extra Bytes."""
    header.evlrs = VLRList()
    with path.open("rb") as file:
        for user, record_id, span in extended_records(path, header):
            if user == "LASF_Projection" or (user, record_id) == EXTRA_BYTES:
                file.seek(span.start + EVLR_HEAD.size)
                content = file.read(len(span) - EVLR_HEAD.size)
                header.evlrs.append(vlr_factory(laspy.VLR(user, record_id, "", content)))
    form, records = header.point_format, header.vlrs.get("ExtraBytesVlr")
    for record in records[1:] + header.evlrs.get("ExtraBytesVlr"):
        rest, more = form.dimensions[-1], record.type_of_extra_dims()
        left = rest.num_bits // 8 - sum(each.type.itemsize for each in more)
        repeats = {each.name for each in more} & set(form.dimension_names)
        if rest.description == UNDOCUMENTED and left >= 0 and not repeats:
            del form.dimensions[-1]
            for each in more:
                form.add_extra_dimension(each)
            form.dimensions += [rest._replace(num_bits=8 * left, num_elements=left)] * (left > 0)


def descriptors(header: laspy.LasHeader) -> dict[str, laspy.vlrs.known.ExtraBytesStruct]:
    """The Extra Bytes descriptor of each extra dimension, by name."""
    records = header.vlrs.get("ExtraBytesVlr") + header.evlrs.get("ExtraBytesVlr")
    return {it.format_name(): it for record in records[::-1] for it in record.extra_bytes_structs}
