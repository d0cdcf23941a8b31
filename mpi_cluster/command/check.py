"""--check: the plan of a job, in words."""

from mpi_cluster.base.exits import warn
from mpi_cluster.base.machine import Seat
from mpi_cluster.base.wording import counted, describe_method, in_bytes, listing, near, table
from mpi_cluster.command.config import load_config
from mpi_cluster.command.footprint import Footprint
from mpi_cluster.command.plan import Plan, fewest_ranks
from mpi_cluster.command.summary import named_files


def check(config_path: str | None, overrides: list[str], ranks: int | None) -> None:
    plan = Plan.survey(load_config(config_path, overrides), config_path, ranks)
    if shortage := Footprint(plan).disk_shortage():
        warn(shortage)  # only a warning, since there may be room by the time the job starts
    for warning in plan.warnings:
        warn(warning)
    print(describe_plan(plan), flush=True)
    if not plan.screening.skips_missing and not plan.screening.conditions:
        plan.source.refuse_unstored()  # last, so that a job can be planned before it has input
    print("The config, the input and the output's place are in order.")


def describe_plan(plan: Plan) -> str:
    config, source, needs = plan.config, plan.source, Footprint(plan)
    files = listing([near(file) for file in source.files])
    ranks = f"{plan.ranks:,}; this input needs at least {fewest_ranks(source.rows):,}"
    memory = (
        f"about {in_bytes(needs.likely_memory)} per rank, "
        f"{in_bytes(needs.likely_memory * plan.ranks)} in all "
        f"(this machine has {in_bytes(Seat.here().memory.amount)})"
    )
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
        ("each rank", f"{counted(plan.rows_per_rank, 'point')}; io {plan.preferred_io}"),
        ("memory", memory),
        ("", f"up to {in_bytes(needs.fragmented_memory)} per rank if most clusters are tiny"),
        *((name, path + size * (name == "result")) for name, path in named_files(config.output)),
        *(("note", note) for note in plan.notes),
    ]
    return table(rows)
