"""Other formats than HDF5: by a file's first bytes where it is read, by its name where written."""

from pathlib import Path

from mpi_cluster.errors import UserError

AS_POINT_CLOUD = "Save it as LAS, PLY or CSV, with CloudCompare or PDAL"
AS_MAP_LAYER = "Save its points as CSV or GeoParquet, with ogr2ogr or QGIS"
FOREIGN = {
    (b"PK\x03\x04",): "a workbook or a zip archive. Save the sheet as CSV, or unpack the archive",
    (b"\xd0\xcf\x11\xe0",): "a workbook. Save the sheet as CSV",
    (b"\x1f\x8b",): "compressed with gzip. Unpack it with gunzip",
    (b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "compressed with bzip2, xz or zstd. Unpack it",
    (b"MATLAB 5.0",): "an older MATLAB file. Save it with `save -v7.3`, which needs no conversion",
    (b"CDF\x01", b"CDF\x02", b"CDF\x05"): "classic netCDF. Rewrite it with `nccopy -k nc4`",
    (b"\x0e\x03\x13\x01",): "HDF4. Rewrite it with h4toh5",
    (b"# .PCD",): f"a PCD file. {AS_POINT_CLOUD}",
    (b"ASTM-E57",): f"an E57 file. {AS_POINT_CLOUD}",
    (b"\x00\x00\x27\x0a",): f"a shapefile. {AS_MAP_LAYER}",
    (b"SQLite format 3",): f"a GeoPackage or an SQLite database. {AS_MAP_LAYER}",
    (b"<?xml",): f"XML, such as GPX or KML. {AS_MAP_LAYER}",
    (b'{"', b"{\n", b"{\r", b'{ "', b"[{", b"[[", b"[\n"): f"JSON or GeoJSON. {AS_MAP_LAYER}",
    (b"FCS2.", b"FCS3."): "a binary FCS file. Save its events as CSV or Parquet, with FlowKit",
    (b"ARROW1",): "a Feather or Arrow file. Save it as Parquet",
}
HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5")
FOREIGN_SUFFIXES = {
    *(".csv", ".tsv", ".txt", ".xyz", ".pts", ".xls", ".xlsx", ".ods", ".parquet", ".pq"),
    *(".feather", ".arrow", ".npy", ".npz", ".pkl", ".mat", ".h5ad", ".fits", ".rds", ".zarr"),
    *(".las", ".laz", ".ply", ".pcd", ".e57", ".json", ".geojson", ".gpkg", ".shp", ".kml"),
    *(".gpx", ".xml", ".yaml", ".yml", ".html", ".htm", ".png", ".jpg", ".svg", ".pdf"),
    *(".gz", ".bz2", ".xz", ".zst", ".zip", ".db", ".sqlite"),
    *(".ecsv", ".vot", ".votable"),
}


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1 << 13)  # the root of an XML document may follow long comments


def foreign_format(path: Path) -> str | None:
    """What a file is and how to convert it, if it has a known format that we do not read."""
    start = first_bytes(path)
    return next((advice for marks, advice in FOREIGN.items() if start.startswith(marks)), None)


def check_hdf5_name(path: Path, role: str) -> None:
    """Refuse to write HDF5 under a name that promises another format."""
    if path.suffix.lower() in FOREIGN_SUFFIXES:
        raise UserError(
            f"{role} is written as HDF5, but {path.name} ends in {path.suffix}. End it in .h5."
        )
