"""Fitting a plan to the ranks that it runs on: their cores, their memory, the files they see."""

from mpi_cluster.base.machine import Seat, memory_share
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.base.threads import automatic_threads
from mpi_cluster.base.wording import in_bytes
from mpi_cluster.command.outputs import Drafts
from mpi_cluster.command.plan import Plan
from mpi_cluster.errors import UserError
from mpi_cluster.parallel.comm import Comm


def choose_threads(setting: int | str, seat: Seat, seats: list[Seat]) -> int:
    return setting if isinstance(setting, int) else automatic_threads(seat, seats)


def check_memory(comm: Comm, log: RunLog, plan: Plan, seats: list[Seat]) -> None:
    """Refuse a job that cannot fit, and warn of one that may not. Collective."""
    room = min(comm.allgather(memory_share(seats[comm.rank], seats)))
    shortage = (
        f"Each rank needs about {in_bytes(plan.likely_memory)} of memory, but one has only "
        f"{in_bytes(room)} as its share. Use more nodes, or ask for more memory."
    )
    if plan.least_memory > room:
        raise UserError(shortage)
    if plan.likely_memory > room:
        log.warn(shortage)


def choose_io(comm: Comm, log: RunLog, plan: Plan, drafts: Drafts) -> str:
    """The mode to use, "root" or "all". Collective."""
    if plan.preferred_io == "root" or comm.size == 1:
        return plan.preferred_io
    problem = next(filter(None, comm.allgather(_unseen(comm.rank, plan, drafts))), None)
    if problem is None:
        return "all"
    if plan.config.parallel.io == "all":
        raise UserError(f"{problem}. Use a shared file system, or set parallel.io: root.")
    log.note(f"{problem}, so rank 0 read and wrote for all.")
    return "root"


def _unseen(rank: int, plan: Plan, drafts: Drafts) -> str | None:
    """Which of rank 0's files this rank lacks. One of the same name may be another file."""
    try:
        same_input = plan.source.fingerprint() == plan.fingerprint
    except OSError:
        same_input = False
    if not same_input:
        return f"Rank {rank} does not see the input that rank 0 sees"
    shared = drafts.labelled[:1] if len(drafts.labelled) > 1 else []
    for draft in filter(None, [drafts.result, *shared]):
        try:
            draft.open("r+b").close()
        except OSError:
            return f"Rank {rank} cannot write in rank 0's folder {draft.parent}"
    return None
