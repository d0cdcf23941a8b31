"""Finding the files of an input, with a plain message for each way in which that fails."""

import os
import re
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from mpi_cluster.errors import UserError

COPIED_BYTES = 1 << 23  # at a time: enough to make system calls cheap


def expand(patterns: list[str]) -> list[str]:
    """The files that paths and globs name: a list in its own order, a glob in natural order."""
    files = [file for pattern in patterns for file in _matches(Path(pattern))]
    seen: dict[str, str] = {}
    for file in files:
        real = os.path.realpath(file)
        if real in seen:
            raise UserError(f"input.path names {seen[real]} twice, which would double its points.")
        seen[real] = file
    return files


def natural_order(name: str) -> list[str | int]:
    """A sort key that puts snap.2 before snap.10."""
    pieces = re.split(r"([0-9]+)", name)
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)]


def require_file(path: str | Path) -> None:
    """Refuse anything but a readable, regular file with something in it."""
    try:
        status = Path(path).stat()
        if stat.S_ISDIR(status.st_mode):
            raise UserError(f"The input {path} is a folder. Name the files in it.")
        if not stat.S_ISREG(status.st_mode):
            raise UserError(f"The input {path} is a pipe or a device. Save it as a file first.")
        Path(path).open("rb").close()
    except (FileNotFoundError, NotADirectoryError):
        raise UserError(f"The input {path} does not exist. Check its path.") from None
    except OSError as error:
        raise UserError(f"The input {path} cannot be read: {error.strerror}.") from None
    if status.st_size == 0:
        raise UserError(f"The input {path} is empty (0 bytes). Copy or write it again.")


def checksum(path: str | Path, by_content: bool, before: int = 0) -> int:
    """A CRC of a file's content, or else of its size and time. It continues from `before`."""
    status = Path(path).stat()
    stamp = repr((status.st_size, int(status.st_mtime))).encode()
    return zlib.crc32(Path(path).read_bytes() if by_content else stamp, before)


def copy_bytes(path: Path, span: range, target: BinaryIO) -> None:
    with path.open("rb") as file:
        file.seek(span.start)
        for start in span[::COPIED_BYTES]:
            target.write(file.read(min(COPIED_BYTES, span.stop - start)))


@contextmanager
def naming(place: Path | str) -> Iterator[None]:
    """Put a file's or a key's name before any `UserError` raised within that lacks it."""
    try:
        yield
    except UserError as error:
        if f" {place}" not in f" {error}":
            error.args = (f"{place}: {error}",)
        raise


def _matches(path: Path) -> list[str]:
    if os.path.lexists(path) or not re.search(r"[*?[]", str(path)):
        return [str(path)]
    # Brackets in the name of a folder that exists are not a pattern.
    folder = next(parent for parent in path.parents if os.path.lexists(parent))
    found = folder.glob(str(path.relative_to(folder)))
    # As in the shell. Hidden files are left by editors and by copying.
    files = [str(file) for file in found if path.name[0] == "." or file.name[0] != "."]
    if not files:
        raise UserError(f"No file matches {path}. Check input.path.")
    return sorted(files, key=lambda file: (natural_order(file), file))
