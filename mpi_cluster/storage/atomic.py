"""Files that appear whole or not at all, and replace nothing unless told to.

A file is written under a hidden name beside its own, flushed to disk, and then given its name in
one step. Files that belong together are all flushed, and then all named. A lock turns a second
writer away at the start. Where the file system has no working locks, the last step still lets only
one of them win.
"""

import fcntl
import glob
import os
import shutil
import subprocess
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from mpi_cluster.errors import UserError

OTHER_NAME = "Choose another name, or remove it."
# Kept of a name and its suffix, so that with a host's 64 bytes a hidden name stays within 255.
NAME_BYTES, SUFFIX_LETTERS = 140, 16
ABANDONED_AFTER = 24 * 3600  # seconds without a write
# Its input ends when the writer dies. Signals that are meant for the whole job must pass it by.
SWEEPER = 'trap "" HUP INT QUIT TERM USR1 USR2; read -r _; exec rm -rf -- "$@"'

_unfinished: set[Path] = set()
_naming = threading.Lock()  # a signal's thread waits here until all files have their names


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
        raise _unwritable(path, error.strerror) from None
    if not folder.is_dir():
        raise _unwritable(path, f"{folder} is not a folder")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise _unwritable(path, f"the folder {folder} is not writable")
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
        """A hidden path with the suffix of `path`, at which nothing is yet."""
        self._check(path)
        draft = self._cleanup.enter_context(scratch(path))
        self._check(path)  # the lock's last holder may have just made it
        self._places[draft] = path
        return draft

    def files(self, folder: Path, paths: list[Path]) -> list[Path]:
        """An empty draft for each of any number of files below a folder, under one lock."""
        new = not folder.exists()
        hidden = self._cleanup.enter_context(scratch(folder if new else folder / "labelled"))
        drafts = [hidden / path.relative_to(folder) for path in paths]
        for path, draft in zip(paths, drafts, strict=True):
            self._check(path)
            draft.parent.mkdir(parents=True, exist_ok=True)
            draft.touch()
        self._places.update(zip(drafts, paths, strict=True))
        self._new_folders.update({hidden: folder} if new else {})
        return drafts

    def withdraw(self, path: Path) -> None:
        """Remove a file as the others are named: it belongs with the ones that they replace."""
        self._outdated[self._cleanup.enter_context(scratch(path))] = path

    def publish(self) -> None:
        """All that takes time or may well fail comes first, so that the names change at once."""
        for draft, path in self._places.items():
            _flush(draft)
            if path.exists() and not self._overwrite:
                raise self._overtaken(path)
        whole = {hidden: it for hidden, it in self._new_folders.items() if not it.exists()}
        single = {d: path for d, path in self._places.items() if whole.keys().isdisjoint(d.parents)}
        moves = [(draft, Path(os.path.realpath(path))) for draft, path in (single | whole).items()]
        for folder in {target.parent for _, target in moves}:
            folder.mkdir(parents=True, exist_ok=True)
        backed_up = {it for draft, it in moves if self._overwrite and _back_up(it, draft)}
        with _naming, ExitStack() as undo:
            for draft, path in self._outdated.items():
                with suppress(FileNotFoundError):
                    Path(os.path.realpath(path)).rename(draft)
                    undo.callback(draft.rename, os.path.realpath(path))
            for draft, target in moves:
                new = not target.exists()
                if self._overwrite or draft in whole:
                    draft.replace(target)
                elif not _name_if_free(draft, target):
                    raise self._overtaken(target)
                if new:
                    undo.callback(_remove, target)
                elif target in backed_up:
                    undo.callback(_backup(draft).replace, target)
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


@contextmanager
def scratch(path: Path) -> Iterator[Path]:
    """Lock a name, and yield a hidden path beside it, at which nothing is left afterwards."""
    target, host = Path(os.path.realpath(path)), os.uname().nodename
    draft = _hidden(target, f"{host}.{os.getpid()}.partial{path.suffix[:SUFFIX_LETTERS]}")
    with ExitStack() as cleanup:
        existing = next(parent for parent in target.parents if parent.exists())
        cleanup.callback(_remove_empty_folders, target.parent, existing)
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            locked = cleanup.enter_context(_locking(target, draft))
            _remove_abandoned(target, host if locked else None)
            draft.touch()  # the only sure test that it can be written
            draft.unlink()
        except OSError as error:
            raise _unwritable(path, error.strerror) from None
        cleanup.enter_context(answering_for([draft, _backup(draft), _hidden(target, "lock")]))
        cleanup.callback(_remove, draft)
        cleanup.callback(_remove, _backup(draft))
        yield draft


@contextmanager
def answering_for(files: list[Path]) -> Iterator[None]:
    """Let `remove_unfinished` clear up hidden files, even those of another process."""
    _unfinished.update(files)
    yield
    _unfinished.difference_update(files)  # after a failure they stay, for the abort that follows


def unfinished() -> list[Path]:
    return list(_unfinished)


def remove_unfinished() -> None:
    """For a process that is about to end without leaving its blocks. Any thread may call it."""
    _naming.acquire()  # for good, so that no naming starts either
    for file in _unfinished.copy():
        with suppress(OSError):
            _remove(file)


def cleared_by_another() -> bool:
    """Whether another process that answers for this one's drafts has removed them."""
    return bool(_unfinished) and not any(map(os.path.lexists, _unfinished.copy()))


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _flush(draft: Path) -> None:
    with draft.open("rb") as file:
        os.fsync(file.fileno())


def _backup(draft: Path) -> Path:
    return draft.with_name(f"{draft.name}~")


def _back_up(target: Path, draft: Path) -> bool:
    """A second link lets the old file come back, and puts off the slow freeing of its blocks."""
    with suppress(OSError):
        shutil.copymode(target, draft)  # a private file stays private
    with suppress(OSError):
        _backup(draft).hardlink_to(target)
        return True
    return False


def _remove(draft: Path) -> None:
    if draft.is_dir():
        shutil.rmtree(draft, ignore_errors=True)  # a signal's thread may be at it too
    else:
        draft.unlink(missing_ok=True)


def _unwritable(path: Path, cause: str | None) -> UserError:
    return UserError(f"Cannot write {path}: {cause}. Choose another place.")


def _hidden(target: Path, ending: str) -> Path:
    return target.with_name(f".{os.fsdecode(os.fsencode(target.name)[:NAME_BYTES])}.{ending}")


@contextmanager
def _locking(target: Path, draft: Path) -> Iterator[bool]:
    """Hold the target's lock, which dies with the process. Yields whether locks work here."""
    lock = _hidden(target, "lock")
    with lock.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if lock.stat().st_ino != os.fstat(file.fileno()).st_ino:
                raise BlockingIOError  # its holder removed it just after we opened it
            locked = True
        except (BlockingIOError, FileNotFoundError):
            raise UserError(
                f"Another job is writing {target}. Wait for it, or choose another name."
            ) from None
        except OSError:
            locked = False
        try:
            with _swept_if_killed([draft, _backup(draft), lock], file.fileno()):
                yield locked
        finally:
            lock.unlink(missing_ok=True)


@contextmanager
def _swept_if_killed(files: list[Path], lock: int) -> Iterator[None]:
    """Have a process that outlives this one remove the files, holding the lock until it has.

    No handler could: a launcher that loses its terminal, for one, ends its ranks with SIGKILL.
    """
    with ExitStack() as stack:
        with suppress(OSError):  # then the next job clears up
            sweeper = subprocess.Popen(
                ["/bin/sh", "-c", SWEEPER, "mpi-cluster", *files],
                stdin=subprocess.PIPE,
                pass_fds=[lock],
                start_new_session=True,
            )
            stack.enter_context(sweeper)
            stack.callback(sweeper.kill)
        yield


def _remove_abandoned(target: Path, locked_host: str | None) -> None:
    """Remove the drafts of killed jobs. A lock may be blind to other hosts, so there age tells."""
    prefix = _hidden(target, "").name
    for draft in target.parent.glob(f"{glob.escape(prefix)}*.*.partial*"):
        host = draft.name.removeprefix(prefix).rpartition(".partial")[0].rpartition(".")[0]
        with suppress(OSError):
            if host == locked_host or time.time() - draft.stat().st_mtime > ABANDONED_AFTER:
                _remove(draft)


def _remove_empty_folders(folder: Path, existing: Path) -> None:
    with suppress(OSError):
        while folder != existing:
            folder.rmdir()
            folder = folder.parent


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
    """For file systems without hard links: making a folder is atomic on all of them."""
    turn = _hidden(target, "naming")
    try:
        turn.mkdir()
    except FileExistsError:
        raise UserError(f"Another job is writing {target}. If none is, remove {turn}.") from None
    try:
        free = not target.exists()
        if free:
            draft.rename(target)
        return free
    finally:
        turn.rmdir()
