"""Whether an output may be written at a path. These checks change nothing on disk."""

import os
from collections.abc import Iterable
from pathlib import Path

from mpi_cluster.errors import UserError

OTHER_NAME = "Choose another name, or remove it."


def check_place(path: Path, overwrite: bool, cure: str = OTHER_NAME) -> Path:
    """Refuse a place that cannot take the file, touching nothing. Returns its nearest folder."""
    target = Path(os.path.realpath(path))
    try:
        if target.exists() and not target.is_file():
            raise UserError(f"{path} is a folder or a device. Name a file to write.")
        if target.exists() and not overwrite:
            raise UserError(f"{path} already exists. {cure}")
        folder = next(parent for parent in target.parents if parent.exists())
    except OSError as error:
        raise unwritable(path, error.strerror) from None
    if not folder.is_dir():
        raise unwritable(path, f"{folder} is not a folder")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise unwritable(path, f"the folder {folder} is not writable")
    return folder


def check_not_input(paths: Path | Iterable[Path], inputs: Iterable[Path | str]) -> None:
    """Refuse to write over an input, under any of its names, or into one that is a folder."""
    taken = set(map(_identity, map(Path, inputs))) - {None}
    for path in [paths] if isinstance(paths, Path) else paths:
        if _identity(path) in taken:
            raise UserError(
                f"{path} is the input, which is never replaced. Choose another output name."
            )
        folders = filter(Path.is_dir, Path(os.path.realpath(path)).parents)
        if taken.intersection(map(_identity, folders)):
            raise UserError(f"{path} would become a part of the input. Choose another folder.")


def unwritable(path: Path, cause: str | None) -> UserError:
    return UserError(f"Cannot write {path}: {cause}. Choose another place.")


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
