"""DBSCAN's eps and min_samples: those that come closest to the tested peaks. Collective."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from mpi_cluster.base.arrays import NOISE, Floats
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.methods.chooser.target import Target
from mpi_cluster.methods.chooser.trials import (
    as_min_samples,
    in_weight,
    min_samples_to_try,
    quiet_span,
    rounded_up,
    two_rows,
)
from mpi_cluster.methods.dbscan import driver
from mpi_cluster.methods.dbscan.degenerate import warn_if_degenerate
from mpi_cluster.methods.hdbscan.condensed import CondensedTree, condense
from mpi_cluster.methods.peaks.survey import Survey
from mpi_cluster.methods.peaks.terrain import Terrain
from mpi_cluster.methods.peaks.tuning import USUAL
from mpi_cluster.neighbours.probes import k_distance_curve
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.extra_axes import time_slices, with_groups
from mpi_cluster.points.space import Space

Run = Callable[[list[float], float], list[Clustering]]  # DBSCAN, for each eps and min_samples
MISSED = (
    "No single eps holds the peaks of density that the points show, as where clusters touch or "
    "differ in density. Use method auto, or hdbscan."
)
PLAIN_CORES = 0.95  # the share of the points that is core where nothing stands out
BORDER = 2  # a point with half the density of a core is as likely as not to be within reach of one
# Where a given min_samples stands for so many points, a tree is slower than trials.
MOST_NEIGHBOURS, CORE_SHARES = 256, (0.1, 0.25, 0.5, 0.75, 0.95)
TRIED = 16  # values of eps over the whole range, and then half as many round the best


def choose_and_cluster(
    cloud: Cloud, space: Space, given: list[float], k: float | None, time_eps: float | str | None
) -> list[Clustering]:
    """For each `given` eps, or the chosen one. The first of several is the one that sets `k`."""
    with cloud.log.stage("check"):
        seen = with_groups(*with_groups(cloud, space, cloud.groups), time_slices(cloud, time_eps))
    target, survey, terrain = Target.of(*seen)
    with cloud.log.stage("choose"):
        quiet = replace(seen[0], log=RunLog(), groups=None)
        run = partial(driver.cluster_each, quiet, seen[1], time_eps=None)
        eps, k = _parameters(target, survey, terrain, run, given[0] if given else None, k)
        curve = k_distance_curve(*seen, k, survey.index)
        del survey, terrain, seen, quiet, run
    found = driver.cluster_each(cloud, space, given or [eps], k, time_eps)
    with cloud.log.stage("check"):
        warned = bool(given) and warn_if_degenerate(cloud, space, found)
        clarity = target.judge(replace(cloud, log=RunLog()) if warned else cloud, found[0], MISSED)
    found[0] = replace(found[0], facts={"clarity": clarity}, found={"k_distances": curve})
    return found


def _parameters(
    target: Target,
    survey: Survey,
    terrain: Terrain,
    run: Run,
    eps: float | None,
    min_samples: float | None,
) -> tuple[float, float]:
    """Fills in whichever is None."""
    space, probes, index = survey.domain.space, survey.census.probes, survey.index
    found, k = _best(target, survey, terrain, run, min_samples)
    if eps is None:
        return min(rounded_up(found), min(space.periods or [math.inf]) / 2), k
    if target.only_duplicates:
        return eps, k
    # With the user's eps, keep the share of the points that is core.
    share = np.mean(probes.radii(index, k) <= found) * PLAIN_CORES
    counts = probes.counts(index, space.within_group(space.reduced(eps)))
    needed = float(np.quantile(counts, 1 - share, method="lower"))
    return eps, max(as_min_samples(needed), in_weight(survey, 2))


def _best(
    target: Target, survey: Survey, terrain: Terrain, run: Run, given: float | None
) -> tuple[float, float]:
    gaps = survey.census.gaps
    least = float(gaps.min()) / 2 if len(gaps) else 1.0
    if target.only_duplicates:  # so each is a cluster
        return least, given or two_rows(survey)
    if target.stands_out:
        ks = [given] if given else min_samples_to_try(survey, min(terrain.neighbours, USUAL))
        if ks[0] > survey.weight_of(MOST_NEIGHBOURS) and len(radii := _radii(survey, ks[0])):
            finalists = {ks[0]: np.unique(np.quantile(radii, CORE_SHARES).clip(least)).tolist()}
        elif len(ks) == 1:
            return _closest(target, _tree_for(survey, terrain, ks[0]), least)[0], ks[0]
        else:  # the trees only guess at border points, so a small input's finalists are run
            finalists = {k: _closest(target, _tree_for(survey, terrain, k), least) for k in ks}
        _, k, eps = max(
            (target.agreement(target.labels_in(found)), k, found.chosen["eps"])
            for k, values in finalists.items()
            for found in run(values, k)
        )
        return eps, k
    k = given or in_weight(survey, min(USUAL, max(survey.points // 3, 2)))
    radii = _radii(survey, k)
    eps = float(np.quantile(radii, PLAIN_CORES, method="higher")) if len(radii) else 0
    return max(eps, least, survey.resolution), k


def _radii(survey: Survey, k: float) -> Floats:
    """Of the probes, but for those whose groups are too small for any eps."""
    radii = survey.census.probes.radii(survey.index, k)
    return np.asarray(radii[radii < math.inf])


def _tree_for(survey: Survey, terrain: Terrain, k: float) -> CondensedTree:
    """A level of it has DBSCAN's cores. That of the peaks serves if it has the same."""
    index = survey.index
    if index.units(k) == index.units(survey.weight_of(terrain.neighbours)):
        return terrain.tree
    return condense(survey.domain, index, quiet_span(survey, k), index.units(k / 2))


def _closest(target: Target, tree: CondensedTree, least: float) -> list[float]:
    """The best eps, and then those round it."""
    exits, rim = target.take(tree.exits), BORDER ** (1 / target.dimension)
    # A border point is taken to go with the densest point of its peak.
    order = np.lexsort((target.keys, exits, target.labels))
    tops = order[np.searchsorted(target.labels[order], target.labels)]

    def agreement(eps: float) -> float:
        names = target.names(tree, tree.inherited(tree.birth > eps, tree.names, nearest=True))
        cores = np.where(exits <= eps, names, NOISE)
        borders = np.where(target.labels == NOISE, names, cores[tops])
        bordered = np.select([exits <= eps, exits <= eps * rim], [cores, borders], NOISE)
        return target.agreement(cores) + target.agreement(bordered)

    def ranked(values: Floats) -> list[float]:
        """Of equally close ones, the greatest comes first."""
        return sorted(set(map(rounded_up, values.tolist())), key=lambda it: (-agreement(it), -it))

    members = exits[(target.labels != NOISE) & (exits > 0) & (exits < np.inf)]
    if not len(members):
        return [least]
    # Both the bulk of the points and the range of their densities are covered.
    bulk = np.quantile(members, np.linspace(0.1, 1, TRIED // 2))
    values = np.unique(np.r_[bulk, np.geomspace(bulk[0], 2 * bulk[-1], TRIED // 2)])
    first = ranked(values)[0]
    place = int(np.abs(values - first).argmin())
    near = np.geomspace(
        values[max(place - 1, 0)], values[min(place + 1, len(values) - 1)], TRIED // 2
    )
    best = ranked(np.r_[first, near])[0]
    return list(dict.fromkeys(rounded_up(best / rim**step) for step in (0, 0.25, 0.5)))
