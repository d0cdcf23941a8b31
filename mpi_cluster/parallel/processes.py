"""What Linux's /proc tells of the processes that started this one. Elsewhere, nothing."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

HYDRA_PROXY = ("hydra_pmi_proxy",)
MPIRUN = ("mpiexec", "mpirun", "orterun", "prterun")


def ancestors() -> Iterator[tuple[str, Path]]:
    """The program and /proc folder of each, nearest first."""
    parent = os.getppid()
    with suppress(OSError):
        while parent:
            folder = Path(f"/proc/{parent}")
            head, _, tail = (folder / "stat").read_text(errors="replace").rpartition(")")
            yield head.partition("(")[2], folder
            parent = int(tail.split()[1])


def inherited_from(process: Path, variable: str) -> bool:
    """Whether an ancestor was itself started with this process's value of a variable."""
    with suppress(OSError):
        entry = os.fsencode(f"{variable}={os.environ[variable]}")
        return entry in (process / "environ").read_bytes().split(b"\0")
    return False


def is_terminal(stream: Path) -> bool:
    return os.path.realpath(stream).startswith(("/dev/pts/", "/dev/tty"))


def mpirun_stream(descriptor: int) -> Path | None:
    """The stream of an mpirun on this host, if it copies one of this process's pipes to it."""
    if Path(f"/proc/self/fd/{descriptor}").is_fifo():
        for program, folder in islice(ancestors(), 2):
            if program.startswith(MPIRUN):
                return folder / f"fd/{descriptor}"
            if program not in HYDRA_PROXY:
                break
    return None


def terminal_width() -> int | None:
    """The columns of the terminal that stderr reaches, directly or through mpirun's pipe."""
    if os.environ.get("TERM") == "dumb":
        return None
    with suppress(OSError):
        return os.get_terminal_size(2).columns or 80
    shown_on = mpirun_stream(2)
    return 80 if shown_on and is_terminal(shown_on) else None
