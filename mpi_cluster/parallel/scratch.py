"""The file for the arrays that do not fit in memory. It has no name, so no ending leaves it."""

import errno
import os
import resource
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

from mpi_cluster.base.arrays import HUGE_PAGE
from mpi_cluster.base.machine import address_limit
from mpi_cluster.base.wording import in_bytes
from mpi_cluster.errors import UserError
from mpi_cluster.kernels.parallel.paging import Arena, Tenant
from mpi_cluster.parallel.comm import Comm

CURE = "Free some space, or set parallel.scratch to a folder on another disk."
LARGEST_FILE = 1 << 43  # a small part of a process's 47 bits of addresses
LEAST_PAGED_BYTES = 1 << 15  # smaller arrays stay on the heap
WATCHED_SHARE = 0.85  # of the ceiling, since pages go on coming in between two looks
LEAST_SLACK, SLACK_SHARE = 1 << 23, 32  # what may stay resident between turns, of the ceiling


@contextmanager
def scratch_arena(processes: Comm, folder: Path, ceiling: int) -> Iterator[Arena]:
    """Meanwhile a thread drops its pages whenever the process nears `ceiling` bytes. Collective."""
    with processes.agreeing():
        file = _nameless_file(folder)
    # Every rank may hold an output open while it waits.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    failure = f"\nerror: The scratch file in {folder} could not be read or written. {CURE}\n"
    slack, confined = max(ceiling // SLACK_SHARE, LEAST_SLACK), address_limit() is not None
    meter, watched = os.open("/proc/self/statm", os.O_RDONLY), int(WATCHED_SHARE * ceiling)
    arena = Arena(file, meter, *_free_window(), watched, slack, confined, os.fsencode(failure))
    try:
        threading.Thread(target=arena.watch, daemon=True).start()
        yield arena
    except MemoryError:
        if arena.error in (0, errno.ENOMEM):
            raise
        size = in_bytes(arena.size)
        told = f"The scratch file in {folder} cannot grow past {size}: {os.strerror(arena.error)}"
        raise OSError(arena.error, f"{told}. {CURE.rstrip('.')}") from None
    finally:
        arena.close()


def allocate_in(arena: Arena, tenant: int, heap_ceiling: int = 0) -> None:
    """Put the calling context's arrays in the arena, once `heap_ceiling` bytes are resident."""
    Tenant(arena, tenant, LEAST_PAGED_BYTES, heap_ceiling).install()


def _nameless_file(folder: Path) -> int:
    try:
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            return os.dup(file.fileno())
    except OSError as error:
        raise UserError(
            f"Cannot make a scratch file in {folder}: {error.strerror}. Set parallel.scratch to "
            "another folder."
        ) from None


def _free_window() -> tuple[int, int]:
    """The start and length of the middle of the widest gap among the process's addresses.

    The kernel places mappings beside those that exist, so it leaves the window alone.
    """
    lines = Path("/proc/self/maps").read_bytes().splitlines()
    taken = [[int(edge, 16) for edge in line.split()[0].split(b"-")] for line in lines]
    gaps = [(high[0] - low[1], low[1]) for low, high in pairwise(taken) if high[0] < 1 << 63]
    width, start = max(gaps)
    span = min(width // 2, LARGEST_FILE)
    return (start + (width - span) // 2) // HUGE_PAGE * HUGE_PAGE, span // HUGE_PAGE * HUGE_PAGE
