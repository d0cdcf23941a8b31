"""Drafts: the hidden files in which outputs are written. No failure may leave one behind.

A draft is removed by the `with` block that made it. If the process must end at once, its signal
thread calls `remove_unfinished`. If it is killed, a child process removes the draft; and if that is
killed too, the next job that writes the same file does.
"""

import fcntl
import glob
import os
import shutil
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from mpi_cluster.errors import UserError
from mpi_cluster.storage.places import unwritable

# Kept of a name and its suffix, so that with a host's 64 bytes a hidden name stays within 255.
NAME_BYTES, SUFFIX_LETTERS = 140, 16
ABANDONED_AFTER = 24 * 3600  # seconds without a write; no job pauses its writing for so long
# Its input ends when the writer dies. It ignores the signals that are sent to a whole job.
CLEANER = 'trap "" HUP INT QUIT TERM USR1 USR2; read -r _; exec rm -rf -- "$@"'

NAMING = threading.Lock()  # a signal waits while a name is locked, and while drafts take theirs
_unfinished: set[Path] = set()


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """Lock a name, and yield a hidden path beside it, at which nothing is left afterwards."""
    target, host = Path(os.path.realpath(path)), os.uname().nodename
    draft = hidden_beside(target, f"{host}.{os.getpid()}.partial{path.suffix[:SUFFIX_LETTERS]}")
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
            raise unwritable(path, error.strerror) from None
        cleanup.callback(remove, draft)
        cleanup.callback(remove, backup_of(draft))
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
    """Remove the drafts of a process that is about to end abruptly. Any thread may call it."""
    NAMING.acquire()  # for good, so that no locking or renaming starts either
    for file in _unfinished.copy():
        with suppress(OSError):
            remove(file)


def cleared_by_another() -> bool:
    """Whether another rank has already removed this process's drafts."""
    return bool(_unfinished) and not any(map(os.path.lexists, _unfinished.copy()))


def hidden_beside(target: Path, ending: str) -> Path:
    return target.with_name(f".{os.fsdecode(os.fsencode(target.name)[:NAME_BYTES])}.{ending}")


def backup_of(draft: Path) -> Path:
    """Where the file that a draft replaces is kept, until all drafts have their names."""
    return draft.with_name(f"{draft.name}~")


def remove(draft: Path) -> None:
    if draft.is_dir():
        shutil.rmtree(draft, ignore_errors=True)  # a signal's thread may be at it too
    else:
        draft.unlink(missing_ok=True)


@contextmanager
def _locking(target: Path, draft: Path) -> Iterator[bool]:
    """Hold the target's lock, which dies with the process. Yields whether locks work here."""
    lock = hidden_beside(target, "lock")
    hidden = [draft, backup_of(draft), lock]
    with ExitStack() as stack:
        with NAMING:
            file = stack.enter_context(lock.open("a"))
            locked = _take_lock(lock, file.fileno(), target)
            stack.enter_context(answering_for(hidden))  # for as long as the lock exists
            stack.callback(lock.unlink, missing_ok=True)
        stack.enter_context(_removed_if_killed(hidden, file.fileno()))
        yield locked


def _take_lock(lock: Path, descriptor: int, target: Path) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if lock.stat().st_ino != os.fstat(descriptor).st_ino:
            raise BlockingIOError  # its holder removed it just after we opened it
    except (BlockingIOError, FileNotFoundError):
        raise UserError(
            f"Another job is writing {target}. Wait for it, or choose another name."
        ) from None
    except OSError:
        return False
    return True


@contextmanager
def _removed_if_killed(files: list[Path], lock: int) -> Iterator[None]:
    """Have a process that outlives this one remove the files, holding the lock until it has.

    No handler could: a launcher that loses its terminal, for one, ends its ranks with SIGKILL.
    """
    with ExitStack() as stack:
        with suppress(OSError):  # then the next job clears up
            cleaner = subprocess.Popen(
                ["/bin/sh", "-c", CLEANER, "mpi-cluster", *files],
                stdin=subprocess.PIPE,
                pass_fds=[lock],
                start_new_session=True,
            )
            stack.enter_context(cleaner)
            stack.callback(cleaner.kill)
        yield


def _remove_abandoned(target: Path, locked_host: str | None) -> None:
    """Remove the drafts of killed jobs. A lock may not hold across hosts, so theirs go by age."""
    prefix = hidden_beside(target, "").name
    for draft in target.parent.glob(f"{glob.escape(prefix)}*.*.partial*"):
        host = draft.name.removeprefix(prefix).rpartition(".partial")[0].rpartition(".")[0]
        with suppress(OSError):
            if host == locked_host or time.time() - draft.stat().st_mtime > ABANDONED_AFTER:
                remove(draft)


def _remove_empty_folders(folder: Path, existing: Path) -> None:
    with suppress(OSError):
        while folder != existing:
            folder.rmdir()
            folder = folder.parent
