"""Telling whether files are the same as before, or the same as another rank sees."""

from pathlib import Path

from mpi_cluster.formats.files import checksum
from mpi_cluster.formats.registry import HDF5
from mpi_cluster.tables.source import Source

CHECKSUM_BYTES = 1 << 24  # up to which reading an input once more takes no time to speak of


def fingerprint_of(source: Source) -> str:
    """Of a small input's content, which survives copying; of a large one's sizes and times."""
    by_content, total = is_known_by_content(source), 0
    for path in _files_read(source):
        total = checksum(path, by_content, total)
    return f"{source.rows}x{source.dims}-{_size(source)}-{total:08x}"


def file_checksums(source: Source) -> tuple[bool, list[int]]:
    """Whether they are of content, and one for each file. Files without rows are never read."""
    small = is_known_by_content(source)
    return small, [checksum(path, small and rows > 0) for path, rows in source.file_rows.items()]


def is_known_by_content(source: Source) -> bool:
    return _size(source) <= CHECKSUM_BYTES


def _size(source: Source) -> int:
    return sum(Path(path).stat().st_size for path in _files_read(source))


def _files_read(source: Source) -> list[str]:
    """Stored results have fingerprints without the HDF5 parts that hold no points."""
    return list(source.readers) if source.format == HDF5 else source.files
