"""Running a job's stages as its budget says: in memory, spilling to disk, or in turns."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from typing import TYPE_CHECKING, TypeVar

from mpi_cluster.base.machine import Seat
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.base.wording import in_bytes
from mpi_cluster.command.budget import MACHINE, Budget
from mpi_cluster.command.progress import Progress
from mpi_cluster.parallel.comm import Comm

if TYPE_CHECKING:
    from mpi_cluster.kernels.parallel.paging import Arena
    from mpi_cluster.parallel.turns import Turns

Value = TypeVar("Value")

DIRTY_SHARE = 0.25  # of a control group's memory, which may wait to be written to the disk
HEAP_SHARE = 0.75  # of a rank's allowance; arrays that spill pass through the rest


def within_budget(
    processes: Comm, log: RunLog, budget: Budget, work: Callable[[Comm, RunLog], Value]
) -> Value:
    """What `work` returns on this process's first rank. Collective."""
    if budget.turns == 1 and not budget.spills:
        return work(processes, log)
    from mpi_cluster.parallel.scratch import allocate_in, scratch_arena

    def spilling() -> Value:
        allocate_in(arena, 0, int(HEAP_SHARE * budget.ceiling))
        return work(processes, log)

    with scratch_arena(processes, budget.scratch, budget.ceiling) as arena:
        # A control group of version 1 lets dirty pages fill it, and may then kill the job.
        if Seat.here().memory.counts_cache:
            share = next(
                allowance.amount for allowance in budget.allowances if allowance.cause == MACHINE
            )
            arena.most_dirty = int(DIRTY_SHARE * share)
        if budget.spills:
            value = copy_context().run(spilling)
        else:
            value = _in_turns(processes, log, budget.turns, arena, work)
        if budget.spills and arena.size:
            log.note(f"Up to {in_bytes(arena.size)} did not fit in memory, and were kept on disk.")
    return value


def _in_turns(
    processes: Comm, log: RunLog, count: int, arena: "Arena", work: Callable[[Comm, RunLog], Value]
) -> Value:
    from mpi_cluster.parallel.turns import Turns

    turns = Turns(processes, count, arena)
    if isinstance(log, Progress):
        log.turn = lambda: (turns.running, count)

    def first_only(comm: Comm) -> list[Value]:
        value = work(comm, _TurnLog(turns, log))
        return [] if turns.running else [value]

    return turns.run(first_only)[0][0]


class _TurnLog(RunLog):
    """A process's ranks go through each stage together. The first times it and speaks for all."""

    def __init__(self, turns: "Turns", shared: RunLog) -> None:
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
