"""What one rank records of a run: time per stage, counts, and words for the user."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter, process_time


class RunLog:
    """Every rank enters the same stages and writes the same notes. Stages do not nest."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self.cpu_seconds: dict[str, float] = {}
        self.counts: dict[str, int] = {}  # of this rank: the "points" it clustered, its "halo"
        self.notes: list[str] = []  # for the summary, such as how a parameter was chosen
        self.warnings: list[str] = []

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        wall, cpu = perf_counter(), process_time()
        yield
        self.seconds[name] = self.seconds.get(name, 0.0) + perf_counter() - wall
        self.cpu_seconds[name] = self.cpu_seconds.get(name, 0.0) + process_time() - cpu

    def note(self, text: str) -> None:
        self.notes.append(text)

    def warn(self, text: str) -> None:
        self.warnings.append(text)
