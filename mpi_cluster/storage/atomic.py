"""Files that appear whole or not at all, and replace nothing unless told to.

A file is written under a hidden name beside its own, flushed to disk, and then given its name in
one step. A lock turns a second writer away at the start. Where the file system has no working
locks, the last step still lets only one of them win.
"""

import fcntl
import glob
import os
import shutil
import subprocess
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


@contextmanager
def creating(path: Path, overwrite: bool, cure: str = OTHER_NAME) -> Iterator[Path]:
    """Yield a hidden path to write, which becomes `path` if the block ends well.

    Missing folders are made. On failure nothing is left. `cure` ends the message that refuses an
    existing file. The hidden path has the suffix of `path`.
    """
    check_place(path, overwrite, cure)
    with scratch(path) as draft:
        check_place(path, overwrite, cure)  # the lock's last holder may have just made it
        yield draft
        _flush(draft)
        _publish(draft, path, overwrite, cure)


@contextmanager
def creating_files(
    folder: Path, paths: list[Path], overwrite: bool, cure: str
) -> Iterator[list[Path]]:
    """`creating`, for any number of files below a folder. A new folder appears with all of them."""
    new = not folder.exists()
    with scratch(folder if new else folder / "labelled") as hidden:
        drafts = [hidden / path.relative_to(folder) for path in paths]
        for path, draft in zip(paths, drafts, strict=True):
            check_place(path, overwrite, cure)
            draft.parent.mkdir(parents=True, exist_ok=True)
            draft.touch()
        yield drafts
        for draft in drafts:
            _flush(draft)
        if new and not folder.exists():
            hidden.rename(os.path.realpath(folder))
            return
        for path, draft in zip(paths, drafts, strict=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            _publish(draft, path, overwrite, cure)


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
        cleanup.enter_context(answering_for([draft, _hidden(target, "lock")]))
        cleanup.callback(_remove, draft)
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


def _publish(draft: Path, path: Path, overwrite: bool, cure: str) -> None:
    target = Path(os.path.realpath(path))
    if overwrite:
        with suppress(OSError):
            shutil.copymode(target, draft)  # a private file stays private
        draft.replace(target)
    elif not _name_if_free(draft, target):
        raise UserError(f"{path} was made by another job while this one ran. {cure}")


def _remove(draft: Path) -> None:
    if draft.is_dir():
        shutil.rmtree(draft)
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
            with _swept_if_killed([draft, lock], file.fileno()):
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
