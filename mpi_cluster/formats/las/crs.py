"""The coordinate system of a LAS file, from its WKT or its GeoTIFF keys."""

import laspy

from mpi_cluster.formats.crs import is_geographic

MODEL, GEOGRAPHIC, PROJECTED, VERTICAL = 1024, 2048, 3072, 4096  # keys
ANGULAR_MODEL = 2
EPSG_CODES = range(1024, 32767)


def crs_of(header: laspy.LasHeader) -> tuple[str | None, bool]:
    """The system as PROJ reads it, and whether x and y are longitude and latitude."""
    records = [*header.vlrs, *(header.evlrs or ())]
    for record in records:
        if isinstance(record, laspy.vlrs.known.WktCoordinateSystemVlr) and record.string.strip():
            return record.string, is_geographic(record.string)
    keys = {
        key.id: key.value_offset
        for record in records
        if isinstance(record, laspy.vlrs.known.GeoKeyDirectoryVlr)
        for key in record.geo_keys
        if not key.tiff_tag_location  # or else its value is in another record
    }
    geographic = keys.get(MODEL) == ANGULAR_MODEL
    if (code := keys.get(GEOGRAPHIC if geographic else PROJECTED)) in EPSG_CODES:
        heights = f"+{keys[VERTICAL]}" if keys.get(VERTICAL) in EPSG_CODES else ""
        return f"EPSG:{code}{heights}", geographic
    # A system of the surveyor's own, which only its parameters tell from another.
    doubles = [
        each.value
        for record in records
        if isinstance(record, laspy.vlrs.known.GeoDoubleParamsVlr)
        for each in record.doubles
    ]
    return f"GeoTIFF keys {doubles} {keys}" if code else None, geographic
