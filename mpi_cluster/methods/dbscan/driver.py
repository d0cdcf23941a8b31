"""Parallel DBSCAN: cut, scatter with a halo of one eps, cluster the blocks, merge, number."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from mpi_cluster.base.arrays import Array, Bools, narrowed
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.domain.cells import cell_index, domain_for
from mpi_cluster.domain.halo import Block
from mpi_cluster.domain.merge import cluster_keys, number_in_order
from mpi_cluster.methods.dbscan import wide
from mpi_cluster.methods.dbscan.costs import costs_of
from mpi_cluster.methods.dbscan.linker import EmptyLinker, Linker, TreeLinker
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.extra_axes import measured_layout, with_groups, with_time
from mpi_cluster.points.space import MANY_COLUMNS, Space
from mpi_cluster.points.weights import fixed_point

MakeLinker: TypeAlias = Callable[[Block, Space, float, int], Linker]


def dbscan(cloud: Cloud, space: Space, limit: float, min_samples: int) -> Clustering:
    """Cluster an embedded cloud. Neighbours are within the reduced distance `limit`."""
    return sweep(cloud, space, [limit], min_samples)[0]


def sweep(
    cloud: Cloud,
    space: Space,
    limits: list[float],
    min_samples: int,
    time_eps: float | str | None = None,
) -> list[Clustering]:
    """`dbscan` for each limit, with one scatter and one index. Groups and times count."""
    with cloud.log.stage("check"):
        cloud, space = with_groups(cloud, space, cloud.groups)
        limits = [space.within_group(limit) for limit in limits]
        cloud, space = with_time(cloud, space, time_eps, space.reach(min(limits)))
    reach = space.halo_reach(max(limits))
    domain = domain_for(cloud, space, reach, partial(costs_of, cloud, reach, min_samples))
    return _sweep_domain(domain, limits, min_samples, None)


def cluster_each(
    cloud: Cloud, space: Space, values: list[float], min_samples: int, time_eps: float | str | None
) -> list[Clustering]:
    """`sweep` for values of eps, which the clusterings then name."""
    found = sweep(cloud, space, [space.reduced(eps) for eps in values], min_samples, time_eps)
    return [
        replace(each, chosen={"eps": eps, "min_samples": min_samples})
        for each, eps in zip(found, values, strict=True)
    ]


def cluster_domain(
    domain: Domain, limit: float, min_samples: int, make_linker: MakeLinker | None = None
) -> Clustering:
    """`dbscan`, as the last use of a domain's points."""
    return _sweep_domain(domain, [domain.space.within_group(limit)], min_samples, make_linker)[0]


def _sweep_domain(
    domain: Domain, limits: list[float], min_samples: int, make_linker: MakeLinker | None
) -> list[Clustering]:
    cloud, space, stage = domain.cloud, domain.space, domain.cloud.log.stage
    layout = measured_layout(domain.layout, space.measured(cloud.dims))
    if domain.cells is not None:
        with stage("index"):
            index = cell_index(domain, max(limits))
        return wide.sweep(domain, index, limits, min_samples, layout)
    with stage("scatter" if cloud.comm.size > 1 else "index"):
        least, weights = min_samples, None
        if cloud.weights is not None:
            weights, least = fixed_point(cloud, cloud.weights, min_samples)
        block = Block(domain, space.halo_reach(max(limits)), weights, last=True)
    with stage("index"):
        linker: Linker = EmptyLinker()
        if block.owned:
            make_linker = make_linker or partial(TreeLinker, resumes=len(limits) > 1)
            linker = make_linker(block, space, min(limits), min_samples)
    found = {}
    for limit in sorted(set(limits)):
        labels, count, core = _passes(block, linker, limit, least)
        if limit == max(limits):
            linker = EmptyLinker()  # frees the index
        with stage("gather"):
            labels, core = domain.to_rows(labels), domain.to_rows(core)
        found[limit] = Clustering(labels, count, core, layout=layout)
    return [replace(found[limit]) for limit in limits]


def _passes(block: Block, linker: Linker, limit: float, least: int) -> tuple[Array, int, Bools]:
    """The own points' labels, the number of clusters, and which points are core."""
    cloud, stage = block.cloud, block.cloud.log.stage
    with stage("count"):
        shared_cores = linker.count(limit, least)
    with stage("merge"):
        halo_cores = block.to_halo(shared_cores)
    with stage("link"):
        keys, shared, halo = linker.link(halo_cores)
    with stage("merge"):
        if cloud.comm.size > 1:
            keys = cluster_keys(block, keys, shared, halo)
        numbers, count = number_in_order(cloud.comm, cloud.starts, keys)
    with stage("attach"):
        numbers, restore = narrowed(numbers, count)
        labels, core = linker.attach(numbers)
        return restore(labels), count, core


def bytes_per_point(dims: int, row_bytes: int, ranks: int) -> float:
    """An estimate of the peak beyond the input, for each own point of a rank."""
    if dims >= MANY_COLUMNS:
        return wide.bytes_per_point(dims, row_bytes, ranks)
    halo = min(ranks - 1, 0.02 * 1.5 ** min(dims, 64))  # a fit to 8 neighbours in uniform data
    received = row_bytes if ranks > 1 else 0
    indexed = 1.3 * row_bytes + 20
    return (received + indexed) * (1 + halo)
