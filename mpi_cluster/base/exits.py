"""How a command ends: one message and an exit status for each kind of failure."""

import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from types import FrameType

from mpi_cluster.errors import UserError

FAILURE = 1
MISTAKE = 2
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Stopped(BaseException):
    """A signal asked the process to end. As an exception, it lets drafts be removed."""

    def __init__(self, number: int) -> None:
        self.signal = signal.Signals(number)


def exit_status(command: Callable[[], object]) -> int:
    """Run a one-process command, print why it failed if it did, and return its exit status."""
    _raise_on_signals()
    try:
        command()
    except (Exception, Stopped) as error:
        message, status = explain(error)
        tell(f"error: {message}\n")
        return status
    return 0


def tell(text: str) -> None:
    # One write, so that ranks do not interleave. A closed terminal must not cost the result.
    with suppress(OSError):
        sys.stderr.write(text)
        sys.stderr.flush()


def warn(text: str) -> None:
    tell(f"warning: {text}\n")


def heeded_signals() -> list[signal.Signals]:
    """The stop signals, less those that the process was told to ignore, as by nohup."""
    return [each for each in STOP_SIGNALS if signal.getsignal(each) != signal.SIG_IGN]


def _raise_on_signals() -> None:
    """Make the first stop signal raise `Stopped`. Later ones must not cut the cleaning short."""

    def stop(number: int, _: FrameType | None) -> None:
        for each in STOP_SIGNALS:
            signal.signal(each, lambda *_: None)
        raise Stopped(number)

    for number in heeded_signals():
        signal.signal(number, stop)


def explain(error: BaseException) -> tuple[str, int]:
    """The message and exit status. Only a fault in the program itself gets a traceback."""
    if isinstance(error, UserError):
        return str(error), MISTAKE
    if isinstance(error, Stopped):
        return f"Stopped by {error.signal.name}.", 128 + error.signal
    if isinstance(error, MemoryError):
        return f"Out of memory. {error}".strip(), FAILURE
    if isinstance(error, OSError) and error.strerror:
        place = f": {error.filename}" if error.filename else ""
        return f"{error.strerror}{place}.", FAILURE
    return f"Unexpected failure.\n{''.join(traceback.format_exception(error)).rstrip()}", FAILURE
