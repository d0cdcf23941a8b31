"""Fitting a plan to the ranks that it runs on: their cores, their memory, the files they see."""

import os
import sys
from dataclasses import replace

import numpy as np

from mpi_cluster.base.arrays import even_starts, starts_of
from mpi_cluster.base.machine import Seat
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.base.threads import automatic_threads
from mpi_cluster.command.budget import Allowance, Budget
from mpi_cluster.command.outputs import Drafts
from mpi_cluster.command.plan import Plan
from mpi_cluster.errors import UserError
from mpi_cluster.formats import files
from mpi_cluster.parallel.comm import Comm


def choose_threads(setting: int | str, seat: Seat, seats: list[Seat]) -> int:
    return setting if isinstance(setting, int) else automatic_threads(seat, seats)


def limit_readers(threads: int) -> None:
    """Left alone, the libraries of LAZ and Arrow start a thread per core in every rank."""
    os.environ.setdefault("RAYON_NUM_THREADS", str(threads))
    if arrow := sys.modules.get("pyarrow"):
        arrow.set_cpu_count(threads)


def choose_budget(
    comm: Comm, log: RunLog, plan: Plan, seat: Seat, seats: list[Seat], threads: int
) -> Budget:
    """As many turns as the process with the least memory needs. Collective."""
    with comm.agreeing():
        budget = Budget.within(plan, Allowance.of(plan, seat, seats, threads))
    turns, tight = comm.max(np.array([budget.turns, budget.is_tight])).tolist()
    if turns == 1:
        return replace(budget, spills=tight and not comm.total(not budget.can_spill))
    text = comm.first(budget.text() if budget.turns == turns else None)
    budget, sharers = replace(budget, turns=turns), sum(it.host == seat.host for it in seats)
    obstacle = budget.scratch_obstacle() or budget.disk_shortage(sharers, certain=True)
    if obstacle := comm.first(obstacle):
        if comm.total(not budget.may_do_without_turns):
            raise UserError(obstacle)
        log.warn(f"{obstacle} This job is tried in memory.")
        return replace(budget, turns=1)
    # Nobody who has set no budget expects a slow job, so they hear of it at once.
    (log.note if plan.config.parallel.bytes else log.warn)(str(text))
    if shortage := comm.first(budget.disk_shortage(sharers, certain=False)):
        log.warn(shortage)
    return budget


def choose_io(comm: Comm, log: RunLog, budget: Budget, drafts: Drafts) -> str:
    """The mode to use, "root" or "all". Collective."""
    plan = budget.plan
    if budget.preferred_io == "root" or comm.size == 1:
        return budget.preferred_io
    problem = comm.first(_unseen(comm.rank, _sees_own_input(comm, plan), drafts))
    if problem is None:
        return "all"
    if plan.config.parallel.io == "all":
        raise UserError(f"{problem}. Use a shared file system, or set parallel.io: root.")
    log.note(f"{problem}, so rank 0 read and wrote for all.")
    return "root"


def _sees_own_input(comm: Comm, plan: Plan) -> bool:
    """Whether the files with this rank's rows are rank 0's. One of the same name may be another."""
    if plan.predict and not plan.predict.is_seen():
        return False
    source, (by_content, checksums) = plan.source, plan.checksums
    paths = list(source.file_rows)
    start, stop = even_starts(source.rows, comm.size)[comm.rank : comm.rank + 2]
    edges = starts_of(list(source.file_rows.values()))
    own = np.flatnonzero(np.maximum(edges[:-1], start) < np.minimum(edges[1:], stop)).tolist()
    try:
        return all(files.checksum(paths[part], by_content) == checksums[part] for part in own)
    except OSError:
        return False


def _unseen(rank: int, same_input: bool, drafts: Drafts) -> str | None:
    """Which of rank 0's files this rank lacks."""
    if not same_input:
        return f"Rank {rank} does not see the input that rank 0 sees"
    shared = drafts.labelled[:1] if len(drafts.labelled) > 1 else []
    for draft in filter(None, [drafts.result, *shared]):
        try:
            draft.open("r+b").close()
        except OSError:
            return f"Rank {rank} cannot write in rank 0's folder {draft.parent}"
    return None
