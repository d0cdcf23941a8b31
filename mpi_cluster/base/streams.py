"""Standard streams that drop what cannot be written: a lost message must not cost the result."""

import io
import os
import select
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any


class _Lossy(io.FileIO):
    onward: Path | None = None  # where the launcher copies this stream to

    def write(self, data: Any) -> int:
        with suppress(OSError):
            if self.onward is None or not _is_dead(self.onward):
                return super().write(data) or len(data)  # None where it would block
        return len(data)


def guard_streams(onward: Callable[[int], Path | None] = lambda _: None) -> None:
    """Call before any file is opened. `onward` gives where a launcher copies a descriptor to.

    MPICH's mpirun kills the job if that copy fails.
    """
    # Fill any closed standard descriptor. The next file opened would otherwise take its number,
    # and libraries would write their messages into that file.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)
    for number, name in enumerate(("stdout", "stderr"), 1):
        stream = getattr(sys, name)
        if stream is getattr(sys, f"__{name}__"):  # else guarded already, or a caller's own
            raw = _Lossy(number, "w", closefd=False) if stream else _Lossy(os.devnull, "w")
            raw.onward = onward(number)
            # A name that the locale lacks must not be fatal either.
            encoding, errors = stream and stream.encoding, "backslashreplace"
            guarded = io.TextIOWrapper(
                io.BufferedWriter(raw), encoding, errors, line_buffering=True
            )
            setattr(sys, name, guarded)


def _is_dead(stream: Path) -> bool:
    """Whether another process's stream is /dev/full, or a pipe that nobody reads."""
    with suppress(OSError):
        if not stream.is_fifo():
            return stream.samefile("/dev/full")
        with io.FileIO(os.open(stream, os.O_WRONLY | os.O_NONBLOCK), "w") as pipe:
            faults = select.poll()
            faults.register(pipe, select.POLLERR)
            return bool(faults.poll(0))
    return False
