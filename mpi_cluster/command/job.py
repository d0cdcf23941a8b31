"""The job's stages, from a config to its files. Every function here is collective."""

from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

from mpi_cluster import pipeline
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.base.wording import counted
from mpi_cluster.clusters.table import cluster_table
from mpi_cluster.command import exports, pages
from mpi_cluster.command.arguments import Arguments
from mpi_cluster.command.config import load_config
from mpi_cluster.command.footprint import Footprint
from mpi_cluster.command.outcome import Outcome
from mpi_cluster.command.outputs import Drafts, claiming
from mpi_cluster.command.plan import Plan
from mpi_cluster.command.reading import Share, read_share
from mpi_cluster.command.record import summarise, write_result
from mpi_cluster.command.resources import choose_budget, choose_io, choose_threads, limit_readers
from mpi_cluster.command.running import within_budget
from mpi_cluster.command.summary import Summary
from mpi_cluster.errors import UserError
from mpi_cluster.kernels.base.cpu import instruction_set
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.file_access import FileAccess
from mpi_cluster.parallel.nodes import seats_on_node
from mpi_cluster.storage.writer import blaming
from mpi_cluster.tables.fingerprints import fingerprint_of

if TYPE_CHECKING:
    from mpi_cluster.reporting.drawing import Drawing


def run_job(
    processes: Comm, log: RunLog, arguments: Arguments, until_reported: ExitStack
) -> tuple[Summary, "Drawing | None"]:
    """`until_reported` takes a result that only the report needs, which the drawing is for."""
    with ExitStack() as publishing:
        with log.stage("survey"):
            plan = _survey(processes, arguments)
            output, (seat, seats) = plan.config.output, seats_on_node(processes)
            threads = choose_threads(plan.config.parallel.threads, seat, seats)
            budget = choose_budget(processes, log, plan, seat, seats, threads)
            claim = claiming(processes, output, plan.copies, until_reported)
            drafts = publishing.enter_context(claim)
            access = FileAccess(processes, choose_io(processes, log, budget, drafts))
            publishing.enter_context(exports.spooling(drafts.labelled, plan.copies, access))

        def work(comm: Comm, log: RunLog) -> tuple[Summary, "Drawing | None"]:
            """Of one rank: a process, or one of several that take turns in it."""
            with log.stage("read"):
                share = _read(plan, replace(access, comm=comm), log, threads)
            outcome = _cluster(share, plan)
            for step in plan.steps:
                with log.stage(step.stage):
                    step.run(outcome)
            summary = _write(drafts, plan, outcome)
            with blaming(next(iter(output.files.values()))), comm.agreeing():
                if comm.rank % budget.turns == 0:
                    publishing.close()
            summary = replace(summary, page_modes=drafts.page_modes, budget=budget)
            summary, drawing = pages.draw_points(summary, outcome, log)
            return pages.with_explorer(summary, outcome, log), drawing

        return within_budget(processes, log, budget, work)


def _survey(comm: Comm, arguments: Arguments) -> Plan:
    """Rank 0 alone looks at the files: other ranks may not see them, and are many."""
    if comm.total(comm.broadcast(arguments.typed) != arguments.typed):
        raise UserError(
            "The ranks were given different arguments, but they do one job together. "
            "Launch each job by itself."
        )
    plan = None
    with comm.agreeing():
        instruction_set()  # nodes may differ, and one may refuse the set that was asked for
        if comm.rank == 0:
            config = load_config(arguments.config, arguments.overrides)
            plan = Plan.survey(config, arguments.config, comm.size, arguments.earlier)
            if shortage := Footprint(plan).disk_shortage():
                raise UserError(shortage)
    shared = comm.broadcast(plan)
    assert shared is not None
    return shared


def _read(plan: Plan, access: FileAccess, log: RunLog, threads: int) -> Share:
    if access.io == "all" or plan.config.parallel.threads != "auto":
        limit_readers(threads)
    log.notes[:0] = plan.notes
    for warning in plan.warnings:
        log.warn(warning)
    share = read_share(plan.screening, access, log, threads)
    plan.space.check_box(plan.source.box, share.cloud)
    with share.kept.naming_input_rows(share.cloud):
        for step in plan.steps:
            step.check(share)
    if plan.source.rows and not share.cloud.total:
        log.warn(f"All {counted(plan.source.rows, 'row')} are left out, so nothing is clustered.")
    return replace(share, cloud=replace(share.cloud, breakpoints=plan.config.parallel.breakpoints))


def _cluster(share: Share, plan: Plan) -> Outcome:
    cloud, method = share.cloud, plan.config.method
    with share.kept.naming_input_rows(cloud):
        scale = pipeline.scale_factors(cloud, method, plan.config.scale)
        if plan.predict:
            clustering = plan.predict.clustering(share, method, scale)
        else:
            clustering = pipeline.cluster(cloud, method, scale)
    method = method.as_run(clustering)
    with cloud.log.stage("describe"):
        table = cluster_table(cloud, clustering.labels, clustering.count, method.space(cloud.dims))
        if plan.predict:
            plan.predict.place_empty(share.access, table)
    return Outcome(share, method, scale, clustering, table)


def _write(drafts: Drafts, plan: Plan, outcome: Outcome) -> Summary:
    output, stage = plan.config.output, outcome.cloud.log.stage
    if drafts.labelled:
        with stage("labelled"):
            exports.write_labelled(drafts.labelled, plan.copies, plan.added, outcome)
    if drafts.labelled or any(step.rereads for step in plan.steps):
        _require_same_input(outcome.cloud.comm, plan)
    if drafts.table:
        with stage("table"):
            exports.write_table(drafts.table, str(output.table), outcome)
    if drafts.outlines:
        with stage("outlines"):
            exports.write_outlines(drafts.outlines, str(output.outlines), outcome)
    if drafts.result:
        with blaming(output.path or next(iter(output.pages.values()))):
            return write_result(drafts.result, plan.config, plan.fingerprint, outcome)
    return summarise(None, output, outcome)


def _require_same_input(comm: Comm, plan: Plan) -> None:
    """For a job that has gone back to its input after the clustering."""
    with comm.agreeing():
        if comm.rank == 0 and fingerprint_of(plan.source) != plan.fingerprint:
            raise UserError(
                "The input changed while the job ran, so the labels may not fit its rows. Run the "
                "job again."
            )
