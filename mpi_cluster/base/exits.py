"""How a command ends: one message and an exit status for each kind of failure."""

import signal
import sys
import traceback
from collections.abc import Callable
from types import FrameType

from mpi_cluster.base.streams import guard_streams
from mpi_cluster.base.wording import printable
from mpi_cluster.errors import UserError

FAILURE = 1
MISTAKE = 2
# All that would end the process, but for crashes, after which no Python can run.
STOP_SIGNALS: list[int] = [
    getattr(signal, f"SIG{name}")
    for name in ("INT", "TERM", "HUP", "QUIT", "XCPU", "USR1", "USR2", "ALRM", "VTALRM", "PROF")
]
if sys.platform == "linux":
    STOP_SIGNALS += [signal.SIGIO, signal.SIGPWR, signal.SIGSTKFLT]
    STOP_SIGNALS += range(signal.SIGRTMIN, signal.SIGRTMAX + 1)


class Stopped(BaseException):
    """A signal asked the process to end. As an exception, it lets drafts be removed."""

    def __init__(self, number: int) -> None:
        self.number = number
        named = number in list(signal.Signals)  # most real-time signals are not
        self.name = signal.Signals(number).name if named else f"signal {number}"


def exit_status(command: Callable[[], object]) -> int:
    """Run a one-process command, print why it failed if it did, and return its exit status."""
    guard_streams()
    _raise_on_signals()
    try:
        command()
    except (Exception, Stopped) as error:
        message, status = explain(error)
        print_error(message)
        return status
    return 0


def write_stderr(text: str) -> None:
    sys.stderr.write(text)  # one write, so that ranks do not interleave
    sys.stderr.flush()


def print_error(text: str) -> None:
    write_stderr(f"error: {printable(text)}\n")


def print_warning(text: str) -> None:
    write_stderr(f"warning: {printable(text)}\n")


def heeded_signals() -> list[int]:
    """The stop signals, less those that are ignored, as by nohup, or that a profiler handles."""
    return [each for each in STOP_SIGNALS if signal.getsignal(each) not in (signal.SIG_IGN, None)]


def _raise_on_signals() -> None:
    """Make the first stop signal raise `Stopped`. Later ones must not cut the cleaning short."""

    def stop(number: int, _: FrameType | None) -> None:
        for each in heeded_signals():
            signal.signal(each, lambda *_: None)
        raise Stopped(number)

    for number in heeded_signals():
        signal.signal(number, stop)


def explain(error: BaseException) -> tuple[str, int]:
    """The message and exit status. Only a fault in the program itself gets a traceback."""
    if isinstance(error, UserError):
        return str(error), MISTAKE
    if isinstance(error, Stopped):
        return f"Stopped by {error.name}.", 128 + error.number
    if isinstance(error, MemoryError):
        return f"Out of memory. {error}".strip(), FAILURE
    if isinstance(error, OSError) and error.strerror:
        place = f": {error.filename}" if error.filename else ""
        return f"{error.strerror}{place}.", FAILURE
    return f"Unexpected failure.\n{''.join(traceback.format_exception(error)).rstrip()}", FAILURE
