"""Progress on stderr: a live bar on a terminal, timestamped lines in a log.

Kernels release the GIL, so a thread can show signs of life while one runs.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mpi_cluster.base.exits import print_warning, write_stderr
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.kernels.base import jobs
from mpi_cluster.parallel.processes import terminal_width

BAR_CELLS = 24
REDRAW_SECONDS = 0.1
FIRST_SIGN_SECONDS, LONGEST_SILENCE_SECONDS = 5.0, 30.0
CLEAR_LINE = "\r\x1b[K"


class Silent:
    """The display of --quiet, and the steps that any display has."""

    def begin(self, stage: str) -> None:
        pass

    def tick(self, stage: str, seconds: float, fraction: float, turn: str = "") -> None:
        pass

    def end(self, stage: str, seconds: float) -> None:
        pass

    def clear(self) -> None:
        """Make way for another message."""


class Lines(Silent):
    def begin(self, stage: str) -> None:
        self._next_sign = FIRST_SIGN_SECONDS
        self._line(stage)

    def tick(self, stage: str, seconds: float, fraction: float, turn: str = "") -> None:
        if seconds >= self._next_sign:
            self._next_sign = seconds + min(seconds, LONGEST_SILENCE_SECONDS)
            share = f", {fraction:.0%} of this pass" if fraction else ""
            self._line(f"{stage}: {seconds:.0f} s so far{share}{turn}")

    def _line(self, text: str) -> None:
        write_stderr(f"{time.strftime('%Y-%m-%d %H:%M:%S')}  {text}\n")


class Bars(Silent):
    def __init__(self, width: int) -> None:
        self._width = width

    def begin(self, stage: str) -> None:
        self._draw(stage, "", 0)

    def tick(self, stage: str, seconds: float, fraction: float, turn: str = "") -> None:
        # Where no kernel says how far it is, a block that moves shows that the job is alive.
        moving = " " * (int(seconds / REDRAW_SECONDS) % (BAR_CELLS - 2)) + "==="
        self._draw(stage, "#" * round(fraction * BAR_CELLS) if fraction else moving, seconds, turn)

    def end(self, stage: str, seconds: float) -> None:
        self._draw(stage, "#" * BAR_CELLS, seconds)
        write_stderr("\n")

    def clear(self) -> None:
        write_stderr(CLEAR_LINE)

    def _draw(self, stage: str, bar: str, seconds: float, turn: str = "") -> None:
        line = f"{stage:<12} [{bar:<{BAR_CELLS}}] {seconds:7.2f} s{turn}"
        write_stderr(CLEAR_LINE + line[: self._width - 1])


class Progress(RunLog):
    """A log that shows its stages and warnings as they come. For rank 0."""

    def __init__(self, quiet: bool) -> None:
        super().__init__()
        width = terminal_width()
        self._display = Silent() if quiet else Bars(width) if width else Lines()
        self._running: tuple[str, float] | None = None  # the stage, and when it began
        self._latest = ""
        self.turn: Callable[[], tuple[int, int]] = lambda: (0, 1)  # the rank that runs, of how many
        self._lock = threading.RLock()
        if not quiet:
            threading.Thread(target=self._keep_ticking, daemon=True).start()

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        began = time.perf_counter()
        resumed, self._latest = name == self._latest, name
        with self._lock:
            if not resumed:
                self._display.begin(name)
            self._running = name, began
        try:
            with super().stage(name):
                yield
        finally:
            with self._lock:
                self._running = None
                self._display.clear()
        if not resumed:
            self._display.end(name, time.perf_counter() - began)

    def warn(self, text: str) -> None:
        super().warn(text)
        with self._lock:
            self._display.clear()
            print_warning(text)

    def silence(self) -> None:
        """Show nothing more, so that an error is the last word."""
        with self._lock:
            self._display.clear()
            self._display = Silent()

    def _keep_ticking(self) -> None:
        while True:
            time.sleep(REDRAW_SECONDS)
            with self._lock:
                if self._running is not None:
                    (name, began), (rank, count) = self._running, self.turn()
                    fraction = (rank + jobs.progress()) / count
                    turn = f", turn {rank + 1:,} of {count:,}" if count > 1 else ""
                    self._display.tick(name, time.perf_counter() - began, fraction, turn)
