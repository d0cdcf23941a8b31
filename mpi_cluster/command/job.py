"""The job's stages, from a config to a result file. Every function here is collective."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from mpi_cluster import pipeline
from mpi_cluster.base.arrays import Array, even_starts
from mpi_cluster.base.machine import Seat
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.table import describe
from mpi_cluster.command.config import load_config
from mpi_cluster.command.plan import OVERWRITE_CURE, Plan, scale_of
from mpi_cluster.command.record import Outcome, write_result
from mpi_cluster.command.resources import check_memory, choose_io, choose_threads
from mpi_cluster.command.summary import Summary
from mpi_cluster.domain.histograms import histograms
from mpi_cluster.domain.neighbours import k_distance_curve
from mpi_cluster.errors import UserError
from mpi_cluster.kernels.base.cpu import instruction_set
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.file_access import FileAccess
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space
from mpi_cluster.storage.atomic import answering_for, creating
from mpi_cluster.storage.writer import blaming


def run_job(comm: Comm, log: RunLog, config_path: str, overrides: list[str]) -> Summary:
    with ExitStack() as publishing:
        with log.stage("survey"):
            plan = _survey(comm, config_path, overrides)
            seats = comm.allgather(Seat.here())
            check_memory(comm, log, plan, seats)
            threads = choose_threads(plan.config.parallel.threads, seats[comm.rank], seats)
            draft = publishing.enter_context(_claiming(comm, plan))
            access = FileAccess(comm, choose_io(comm, log, plan, draft))
        with log.stage("read"):
            cloud = _read(plan, access, log, threads)
        outcome = _cluster(cloud, plan)
        with blaming(plan.config.output.path):
            summary = write_result(draft, plan, access, outcome)
            with comm.agreeing():
                publishing.close()
    return summary


def _survey(comm: Comm, config_path: str, overrides: list[str]) -> Plan:
    """Rank 0 alone looks at the files: other ranks may not see them, and are many."""
    arguments = config_path, overrides
    if comm.total(comm.broadcast(arguments) != arguments):
        raise UserError(
            "The ranks were given different arguments, but they do one job together. "
            "Launch each job by itself."
        )
    plan = None
    with comm.agreeing():
        instruction_set()  # nodes may differ, and one may refuse the set that was asked for
        if comm.rank == 0:
            plan = Plan.survey(load_config(config_path, overrides), config_path, comm.size)
            if shortage := plan.disk_shortage():
                raise UserError(shortage)
    shared = comm.broadcast(plan)
    assert shared is not None
    return shared


@contextmanager
def _claiming(comm: Comm, plan: Plan) -> Iterator[Path]:
    """Yield the draft of the result, which rank 0 names at the end. Only the start communicates."""
    output = plan.config.output
    path = draft = Path(output.path)
    with ExitStack() as stack:
        with comm.agreeing():
            if comm.rank == 0:
                draft = stack.enter_context(creating(path, output.overwrite, OVERWRITE_CURE))
                draft.touch()
        draft = comm.broadcast(draft)
        if comm.rank != 0:  # a rank that aborts the job gives rank 0 no time to clear up
            stack.enter_context(answering_for(draft, path))
        yield draft


def _read(plan: Plan, access: FileAccess, log: RunLog, threads: int) -> Cloud:
    source = plan.source
    log.notes[:0] = plan.notes
    for warning in plan.warnings:
        log.warn(warning)
    columns = source.clustered_columns

    def read(start: int, stop: int) -> list[Array]:
        arrays, missing = source.read_columns(columns, start, stop)
        missing.refuse()
        return arrays

    starts = even_starts(source.rows, access.comm.size)
    points, *weights = access.deal(starts, read, lambda rows: [c.blank(rows) for c in columns])
    cloud = Cloud(points, access.comm, starts, threads, log, weights[0][:, 0] if weights else None)
    cloud = replace(cloud, breakpoints=plan.config.parallel.breakpoints, names=source.column_names)
    plan.space.check_box(source.box, cloud)
    return cloud


def _cluster(cloud: Cloud, plan: Plan) -> Outcome:
    config, stage = plan.config, cloud.log.stage
    scale, space = pipeline.scale_factors(cloud, scale_of(config)), plan.space
    clustering = pipeline.cluster(cloud, config.method, scale)
    with stage("describe"):
        table = describe(cloud, clustering.labels, clustering.count, space)
        if cloud.total:
            scaled = cloud if scale is None else cloud.with_points(cloud.points * scale)
            _add_for_report(clustering, scaled, space.scaled(scale), bool(config.output.report))
    tree = None
    if config.hierarchy:
        with stage("hierarchy"):
            from mpi_cluster.methods.fcho.hierarchy import build_hierarchy  # slow to load

            tree = build_hierarchy(cloud, clustering.labels, clustering.count, space)
    return Outcome(cloud, scale, clustering, table, tree)


def _add_for_report(clustering: Clustering, cloud: Cloud, space: Space, wanted: bool) -> None:
    """What a report shows and the method had no need of. The curve costs an index, so on demand."""
    cut_axes = clustering.layout.get("breakpoints", np.empty((0, 2)))[:, 0].astype(int)
    clustering.layout |= histograms(cloud, space, cut_axes.tolist())
    if wanted and "eps" in clustering.chosen and "k_distances" not in clustering.found:
        curve = k_distance_curve(space.embed(cloud), space, clustering.chosen["min_samples"])
        clustering.found["k_distances"] = curve
