"""The job's stages, from a config to its files. Every function here is collective."""

import os
import sys
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from mpi_cluster import pipeline
from mpi_cluster.base.arrays import Array
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.base.wording import counted
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.sweep import sweep_table
from mpi_cluster.clusters.table import ClusterTable, describe
from mpi_cluster.command.arguments import Arguments
from mpi_cluster.command.config import load_config
from mpi_cluster.command.footprint import Footprint
from mpi_cluster.command.grouping import shown
from mpi_cluster.command.outputs import claiming
from mpi_cluster.command.plan import Plan, scale_of
from mpi_cluster.command.reading import Share, read_share, summed_up
from mpi_cluster.command.record import Outcome, summarise, write_result
from mpi_cluster.command.resources import check_memory, choose_io, choose_threads
from mpi_cluster.command.summary import Summary
from mpi_cluster.domain.histograms import histograms
from mpi_cluster.errors import UserError
from mpi_cluster.kernels.base.cpu import instruction_set
from mpi_cluster.neighbours.probes import k_distance_curve
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.file_access import FileAccess
from mpi_cluster.parallel.nodes import seats_on_node
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space
from mpi_cluster.storage.writer import blaming


def run_job(
    comm: Comm, log: RunLog, arguments: Arguments, until_reported: ExitStack
) -> tuple[Summary, Outcome]:
    """`until_reported` takes a result that only the report needs, which draws the outcome."""
    with ExitStack() as publishing:
        with log.stage("survey"):
            plan = _survey(comm, arguments)
            output, (seat, seats) = plan.config.output, seats_on_node(comm)
            check_memory(comm, log, plan, seat, seats)
            threads = choose_threads(plan.config.parallel.threads, seat, seats)
            drafts = publishing.enter_context(claiming(comm, output, plan.copies, until_reported))
            access = FileAccess(comm, choose_io(comm, log, plan, drafts))
        if drafts.labelled or drafts.table:
            from mpi_cluster.command import exports
        with log.stage("read"):
            _limit_readers(plan, access, threads)
            if drafts.labelled:
                publishing.enter_context(exports.spooling(drafts.labelled[0].parent, plan, access))
            log.notes[:0] = plan.notes
            for warning in plan.warnings:
                log.warn(warning)
            share = read_share(plan, access, log, threads)
            if plan.source.rows and not share.cloud.total:
                rows = counted(plan.source.rows, "row")
                log.warn(f"All {rows} are left out, so nothing is clustered.")
        outcome = _cluster(share, plan, access)
        if drafts.labelled:
            with log.stage("labelled"):
                exports.write_labelled(drafts.labelled, plan, access, outcome)
        if drafts.labelled or plan.extras.late_columns or plan.attached:
            _require_same_input(comm, plan)
        if drafts.table:
            with log.stage("table"):
                exports.write_table(drafts.table, plan, access, outcome)
        with blaming(next(iter(output.files.values()))):
            if drafts.result:
                summary = write_result(drafts.result, plan, access, outcome)
            else:
                summary = summarise(None, plan, access, outcome)
            with comm.agreeing():
                publishing.close()
    return replace(summary, report_mode=drafts.report_mode), outcome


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
            plan = Plan.survey(config, arguments.config, comm.size)
            if shortage := Footprint(plan).disk_shortage():
                raise UserError(shortage)
    shared = comm.broadcast(plan)
    assert shared is not None
    return shared


def _require_same_input(comm: Comm, plan: Plan) -> None:
    """For a job that has gone back to its input after the clustering."""
    with comm.agreeing():
        if comm.rank == 0 and plan.source.fingerprint() != plan.fingerprint:
            raise UserError(
                "The input changed while the job ran, so the labels may not fit its rows. Run the "
                "job again."
            )


def _limit_readers(plan: Plan, access: FileAccess, threads: int) -> None:
    """Left alone, the libraries of LAZ and Arrow start a thread per core in every rank."""
    if access.io == "all" or plan.config.parallel.threads != "auto":
        os.environ.setdefault("RAYON_NUM_THREADS", str(threads))
        if arrow := sys.modules.get("pyarrow"):
            arrow.set_cpu_count(threads)


def _cluster(share: Share, plan: Plan, access: FileAccess) -> Outcome:
    cloud, config = share.cloud, plan.config
    stage, output, space = cloud.log.stage, config.output, plan.space
    with share.naming_input_rows():
        scale = pipeline.scale_factors(cloud, scale_of(config))
        clustering = pipeline.cluster(cloud, config.method, scale)
    with stage("describe"):
        table = describe(cloud, clustering.labels, clustering.count, space)
        if cloud.total and (output.path or output.report):
            scaled = cloud if scale is None else cloud.with_points(cloud.points * scale)
            _add_for_report(clustering, scaled, space.scaled(scale), bool(output.report))
        origins, groups = _origins(share, plan, clustering, table)
        sweep = sweep_table(cloud, clustering.sweep)
    statistics = summed_up(plan, access, share, clustering, table)
    if plan.attached:
        with stage("other types"):
            from mpi_cluster.command.attaching import Halos

            for name, own in plan.attached.items():
                statistics |= Halos(share, scale, clustering, table).attach(name, own, access)
    tree = None
    if config.hierarchy:
        with stage("hierarchy"):
            from mpi_cluster.methods.fcho.hierarchy import build_hierarchy  # slow to load

            tree = build_hierarchy(cloud, clustering.labels, clustering.count, space)
    return Outcome(share, scale, clustering, table, statistics, tree, origins, groups, sweep)


def _origins(
    share: Share, plan: Plan, clustering: Clustering, table: ClusterTable
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Each cluster's group and times, and the table of the groups."""
    cloud, groups = share.cloud, share.groups
    if groups is None and cloud.times is None:
        return {}, {}
    from mpi_cluster.clusters.origins import group_counts, origins_of

    origins = origins_of(cloud, clustering.labels, clustering.count)
    if groups is None:
        return origins, {}
    counts = group_counts(cloud, groups.count, origins["group"], table.size)
    origins["group"] = shown(plan.source, groups.names_of(cloud.comm, origins["group"]))
    return origins, {"name": shown(plan.source, groups.names), **counts}


def _add_for_report(clustering: Clustering, cloud: Cloud, space: Space, wanted: bool) -> None:
    """What a report shows and the method had no need of. The curve costs an index, so on demand."""
    cut_axes = clustering.layout.get("breakpoints", np.empty((0, 2)))[:, 0].astype(int)
    clustering.layout |= histograms(cloud, space, cut_axes.tolist())
    plain = cloud.groups is None and cloud.times is None  # the curve knows of neither
    k = clustering.chosen.get("min_samples") if "eps" in clustering.chosen else None
    flat = k == 1 and cloud.weights is None  # each point is its own nearest
    if wanted and plain and k and not flat and "k_distances" not in clustering.found:
        clustering.found["k_distances"] = k_distance_curve(space.embed(cloud), space, k)
