"""Running the job's stages on ranks that take turns, with one log for each process."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from mpi_cluster.base.run_log import RunLog
from mpi_cluster.command.budget import Budget
from mpi_cluster.command.progress import Progress
from mpi_cluster.kernels.base import jobs
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.scratch import scratch_arena
from mpi_cluster.parallel.turns import Turns

Value = TypeVar("Value")


def in_turns(
    processes: Comm, log: RunLog, budget: Budget, work: Callable[[Comm, RunLog], Value]
) -> Value:
    """What `work` returns on this process's first rank. Collective."""
    with scratch_arena(processes, budget.scratch, budget.room.for_turns) as arena:
        turns = Turns(processes, budget.turns, arena)
        if isinstance(log, Progress):
            log.fraction = lambda: (turns.running + jobs.progress()) / turns.count

        def first_only(comm: Comm) -> list[Value]:
            first = turns.running == 0
            value = work(comm, _TurnLog(turns, log))
            return [value] if first else []

        return turns.run(first_only)[0][0]


class _TurnLog(RunLog):
    """A process's ranks go through each stage together. The first times it and speaks for all."""

    def __init__(self, turns: Turns, shared: RunLog) -> None:
        super().__init__()
        self._turns, self._voice = turns, shared if turns.running == 0 else RunLog()
        self.seconds, self.cpu_seconds = shared.seconds, shared.cpu_seconds
        self.notes, self.warnings = self._voice.notes, self._voice.warnings

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        with self._voice.stage(name):
            yield
            self._turns.pause()

    def warn(self, text: str) -> None:
        self._voice.warn(text)
