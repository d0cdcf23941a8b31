"""DBSCAN's eps and min_samples, from the chooser that it shares with HDBSCAN. Collective."""

import math
from dataclasses import replace
from decimal import ROUND_CEILING, Context

import numpy as np

from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.methods.chooser.choice import KS, Chooser
from mpi_cluster.methods.chooser.verdict import CLEAR, Evidence
from mpi_cluster.methods.dbscan import driver
from mpi_cluster.methods.dbscan.degenerate import warn_if_degenerate
from mpi_cluster.methods.hdbscan.method import Hdbscan
from mpi_cluster.neighbours.choice import domain_for
from mpi_cluster.neighbours.probes import k_distance_curve
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.extra_axes import time_slices, with_groups
from mpi_cluster.points.space import Space

PLAIN_CORES = 0.95  # the share of the points that is core where nothing stands out
DIGITS = 4
MOSTLY = 0.8  # an eps that holds less of what the trees surely show is worth a warning


def choose_and_cluster(
    cloud: Cloud, space: Space, given: list[float], k: int | None, time_eps: float | str | None
) -> list[Clustering]:
    """For each `given` eps, or the chosen one. The first of several is the one that sets `k`."""
    with cloud.log.stage("check"):
        seen = with_groups(*with_groups(cloud, space, cloud.groups), time_slices(cloud, time_eps))
    domain = domain_for(*seen)
    with cloud.log.stage("choose"):
        chooser = Chooser(domain, k)
        eps, k = parameters(chooser, given[0] if given else None, k)
        curve = k_distance_curve(*seen, k, chooser.index)
        whole_groups = chooser.share_in_whole_groups(eps) >= MOSTLY
        evidence = replace(evidence_for_one_eps(chooser), whole_groups=whole_groups)
        del chooser, seen
    if given[1:] or time_eps is not None:
        del domain
        found = driver.cluster_each(cloud, space, given or [eps], k, time_eps)
    else:
        clustering = driver.cluster_domain(domain, space.reduced(eps), k)
        found = [replace(clustering, chosen={"eps": eps, "min_samples": k})]
    with cloud.log.stage("check"):
        clarity = evidence.clarity(cloud, found[0])
        if not (len(given) == 1 and warn_if_degenerate(cloud, space, eps, k, found[0].labels)):
            evidence.tell(cloud.log, found[0].count, clarity)
    found[0] = replace(found[0], facts={"clarity": clarity}, found={"k_distances": curve})
    return found


def parameters(chooser: Chooser, eps: float | None, min_samples: int | None) -> tuple[float, int]:
    """Fills in whichever is None."""
    space, census, index = chooser.domain.space, chooser.census, chooser.index
    found, k = _best(chooser, min_samples)
    if eps is None:
        rounded = float(Context(DIGITS, ROUND_CEILING).create_decimal(repr(min(found, 1e150))))
        return min(rounded, min(space.periods or [math.inf]) / 2), k
    if chooser.all_duplicates:
        return eps, k
    # With the user's eps, keep the share of the points that is core.
    share = np.mean(chooser.radii(k) <= found) * PLAIN_CORES
    counts = census.probes.counts(index, space.within_group(space.reduced(eps)))
    needed = float(np.quantile(counts, 1 - share, method="lower"))
    return eps, max(round(min(needed, 2**61)), census.in_weight(2))


def evidence_for_one_eps(chooser: Chooser) -> Evidence:
    """hdbscan is advised only after a trial, so that the advice does not draw another warning."""
    held = chooser.share_held() if chooser.stands_out else 1
    if held >= MOSTLY:
        return replace(Evidence.of(chooser), held=held)
    trial, evidence = Hdbscan().cluster_as_chosen(chooser.quiet_cloud, [chooser])
    return replace(evidence, held=held, hdbscan_is_clear=trial.facts["clarity"] >= CLEAR)


def _best(chooser: Chooser, min_samples: int | None) -> tuple[float, int]:
    if chooser.stands_out:
        return chooser.best.eps, chooser.best.min_samples
    if chooser.all_duplicates:  # so each is a cluster
        gaps = chooser.census.gaps
        return float(gaps.min()) / 2 if len(gaps) else 1.0, min_samples or 2
    k = min_samples or chooser.census.in_weight(min(KS[1], max(chooser.census.distinct // 3, 2)))
    radii = chooser.radii(k)
    radii = radii[radii < math.inf]  # the others' groups are too small for any eps
    eps = float(np.quantile(radii, PLAIN_CORES, method="higher")) if len(radii) else 0
    return max(eps, chooser.floor), k
