"""Files that appear whole or not at all, and replace nothing unless told to.

A file is written as a draft beside its target, flushed to disk, and then renamed in one step. Files
that belong together are all flushed, and then all renamed. A draft's lock turns a second writer
away at the start. Where the file system has no working locks, the last step still lets only one of
them win.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from mpi_cluster.errors import UserError
from mpi_cluster.storage.drafts import NAMING, backup_of, drafting, hidden_beside, remove
from mpi_cluster.storage.places import OTHER_NAME, check_place


class Publication:
    """Drafts that take their names together: all of them or, on any failure, none.

    Missing folders are made. `cure` ends the message that refuses an existing file.
    """

    def __init__(self, cleanup: ExitStack, overwrite: bool, cure: str = OTHER_NAME) -> None:
        """Whatever is left unpublished goes when `cleanup` closes."""
        self._cleanup, self._overwrite, self._cure = cleanup, overwrite, cure
        self._places: dict[Path, Path] = {}  # by draft
        self._new_folders: dict[Path, Path] = {}
        self._outdated: dict[Path, Path] = {}

    def file(self, path: Path) -> Path:
        """The path of a draft, which has the suffix of `path` and does not exist yet."""
        self._check(path)
        draft = self._cleanup.enter_context(drafting(path))
        self._check(path)  # the lock's last holder may have just made it
        self._places[draft] = path
        return draft

    def files(self, folder: Path, paths: list[Path]) -> list[Path]:
        """An empty draft for each of any number of files below a folder, under one lock."""
        new = not folder.exists()
        hidden = self._cleanup.enter_context(drafting(folder if new else folder / "labelled"))
        drafts = [hidden / path.relative_to(folder) for path in paths]
        for path, draft in zip(paths, drafts, strict=True):
            self._check(path)
            draft.parent.mkdir(parents=True, exist_ok=True)
            draft.touch()
        self._places.update(zip(drafts, paths, strict=True))
        if new:
            self._new_folders[hidden] = folder
        return drafts

    def withdraw(self, path: Path) -> None:
        """Remove a file when the drafts are renamed, since it belongs with those they replace."""
        self._outdated[self._cleanup.enter_context(drafting(path))] = path

    def publish(self) -> None:
        """Slow steps, and those likely to fail, come first, so that all names change at once."""
        for draft, path in self._places.items():
            _flush(draft)
            if path.exists() and not self._overwrite:
                raise self._overtaken(path)
        # A folder that does not exist yet is renamed as a whole, with the drafts in it.
        folders = {hidden: path for hidden, path in self._new_folders.items() if not path.exists()}
        files = {
            draft: path
            for draft, path in self._places.items()
            if folders.keys().isdisjoint(draft.parents)
        }
        moves = [(draft, Path(os.path.realpath(path))) for draft, path in (files | folders).items()]
        for folder in {target.parent for _, target in moves}:
            folder.mkdir(parents=True, exist_ok=True)
        backed_up = {it for draft, it in moves if self._overwrite and _back_up(it, draft)}
        with NAMING, ExitStack() as undo:
            for draft, path in self._outdated.items():
                with suppress(FileNotFoundError):
                    Path(os.path.realpath(path)).rename(draft)
                    undo.callback(draft.rename, os.path.realpath(path))
            for draft, target in moves:
                new = not target.exists()
                if self._overwrite or draft in folders:
                    draft.replace(target)
                elif not _name_if_free(draft, target):
                    raise self._overtaken(target)
                if new:
                    undo.callback(remove, target)
                elif target in backed_up:
                    undo.callback(backup_of(draft).replace, target)
            undo.pop_all()

    def _check(self, path: Path) -> None:
        check_place(path, self._overwrite, self._cure)

    def _overtaken(self, path: Path) -> UserError:
        return UserError(f"{path} was made by another job while this one ran. {self._cure}")


@contextmanager
def creating(path: Path, overwrite: bool, cure: str = OTHER_NAME) -> Iterator[Path]:
    """Yield a hidden path to write, which becomes `path` if the block ends well."""
    with ExitStack() as cleanup:
        publication = Publication(cleanup, overwrite, cure)
        yield publication.file(path)
        publication.publish()


def _flush(draft: Path) -> None:
    with draft.open("rb") as file:
        os.fsync(file.fileno())


def _back_up(target: Path, draft: Path) -> bool:
    """A second link lets the old file come back, and puts off the slow freeing of its blocks."""
    with suppress(OSError):
        shutil.copymode(target, draft)  # a private file stays private
    with suppress(OSError):
        backup_of(draft).hardlink_to(target)
        return True
    return False


def _name_if_free(draft: Path, target: Path) -> bool:
    """Give the draft its name, unless a file has it. Of several callers, at most one succeeds."""
    try:
        target.hardlink_to(draft)
    except FileExistsError:
        return False
    except OSError:
        return _rename_if_free(draft, target)
    return True


def _rename_if_free(draft: Path, target: Path) -> bool:
    """Do without hard links, by a lock that is a folder: making one is atomic everywhere."""
    mutex = hidden_beside(target, "naming")
    try:
        mutex.mkdir()
    except FileExistsError:
        raise UserError(f"Another job is writing {target}. If none is, remove {mutex}.") from None
    try:
        free = not target.exists()
        if free:
            draft.rename(target)
        return free
    finally:
        mutex.rmdir()
