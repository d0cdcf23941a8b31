"""--check: the plan of a job, in words."""

from mpi_cluster.base.exits import print_warning
from mpi_cluster.base.machine import Seat
from mpi_cluster.base.wording import (
    aligned,
    counted,
    describe_method,
    in_bytes,
    listing,
    short_path,
)
from mpi_cluster.command.arguments import EarlierJob
from mpi_cluster.command.budget import MACHINE, Allowance, Budget
from mpi_cluster.command.config import load_config
from mpi_cluster.command.footprint import Footprint
from mpi_cluster.command.plan import Plan, fewest_ranks
from mpi_cluster.command.resources import choose_threads
from mpi_cluster.command.summary import named_files
from mpi_cluster.errors import UserError
from mpi_cluster.tables.reading import refuse_unstored

# Measured: what a job has mapped by its survey, and --check has not.
SESSION_ADDRESSES, MPI_ADDRESSES = 30_000_000, 150_000_000


def check(
    config_path: str | None,
    overrides: list[str],
    ranks: int | None,
    earlier: EarlierJob | None = None,
) -> None:
    plan = Plan.survey(load_config(config_path, overrides), config_path, ranks, earlier)
    budget = _budget_here(plan)
    # Only warnings, since there may be room by the time the job starts.
    shortages = [Footprint(plan).disk_shortage()]
    if budget and budget.turns > 1:
        obstacle = budget.scratch_obstacle()
        if obstacle and not budget.may_do_without_turns and plan.ranks == 1:
            raise UserError(obstacle)
        shortages.append(obstacle or budget.disk_shortage(plan.ranks, certain=False))
    for warning in [*filter(None, shortages), *plan.warnings]:
        print_warning(warning)
    print(describe_plan(plan, budget), flush=True)
    if not plan.screening.skips_missing and not plan.screening.conditions:
        refuse_unstored(plan.source)  # last, so that a job can be planned before it has input
    print("The config, the input and the output's place are in order.")


def _budget_here(plan: Plan) -> Budget | None:
    """With all ranks on this machine. None if they are too many for that, and need more nodes."""
    seat, unstarted = Seat.here(), SESSION_ADDRESSES + MPI_ADDRESSES * (plan.ranks > 1)

    def allowances(sharers: int) -> list[Allowance]:
        threads = choose_threads(plan.config.parallel.threads, seat, [seat])
        return Allowance.of(plan, seat, [seat] * sharers, max(threads // sharers, 1), unstarted)

    try:
        return Budget.within(plan, allowances(plan.ranks))
    except UserError:
        if plan.ranks == 1:
            raise
    if everywhere := [allowance for allowance in allowances(1) if allowance.cause != MACHINE]:
        Budget.within(plan, everywhere)
    return None


def _memory_rows(plan: Plan, budget: Budget | None) -> list[tuple[str, str]]:
    needs = Footprint(plan)
    memory = (
        f"about {in_bytes(needs.likely_memory)} per rank, "
        f"{in_bytes(needs.likely_memory * plan.ranks)} in all "
        f"(this machine has {in_bytes(Seat.here().memory.amount)})"
    )
    rows = [
        ("memory", memory),
        ("", f"up to {in_bytes(needs.fragmented_memory)} per rank if most clusters are tiny"),
    ]
    if budget is None:
        return [*rows, ("turns", "so many ranks need more than one node")]
    if budget.turns == 1:
        return rows
    parts, where = budget.needs, "on one node, " * (plan.ranks > 1)
    turns = (
        f"{where}{budget.turns:,} ranks of {counted(parts.rows, 'point')} take turns in each "
        f"process, in about {in_bytes(parts.likely_memory * plan.ranks)} of "
        f"{budget.allowance.text()}"
    )
    scratch = f"about {in_bytes(parts.likely_scratch * plan.ranks)} in {budget.scratch}"
    return [*rows, ("turns", turns), ("scratch", scratch)]


def describe_plan(plan: Plan, budget: Budget | None) -> str:
    config, source, needs = plan.config, plan.source, Footprint(plan)
    files = listing([short_path(file) for file in source.files])
    ranks = f"{plan.ranks:,}; this input needs at least {fewest_ranks(source.rows):,}"
    io = (budget or plan).preferred_io
    size = f", over {in_bytes(needs.least_result_bytes)}"
    attached = {step.name: step.screening for step in plan.attached}
    rows = [
        ("input", f"{source.resolved.dataset} in {files}" if source.resolved.dataset else files),
        ("points", f"{source.rows:,}{', weighted' if source.weighted else ''}"),
        ("columns", f"{source.dims:,}, read as {source.dtype}: {listing(source.column_names)}"),
        *((role, it.name) for role, it in source.roles.items() if role != "weights"),
        *(("attach", f"{it.source.rows:,} of {name}") for name, it in attached.items() if it),
        *(("where", condition.text) for condition in plan.screening.conditions),
        ("method", describe_method(config.method.section)),
        ("ranks", f"{ranks} (plan for another number with --ranks)"),
        ("each rank", f"{counted(plan.rows_per_rank, 'point')}; io {io}"),
        *_memory_rows(plan, budget),
        *((name, path + size * (name == "result")) for name, path in named_files(config.output)),
        *(("note", note) for note in plan.notes),
    ]
    return aligned(rows)
