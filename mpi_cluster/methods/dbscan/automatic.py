"""DBSCAN's eps and min_samples, from the chooser that it shares with HDBSCAN. Collective."""

import math
from dataclasses import replace
from decimal import ROUND_CEILING, Context

import numpy as np

from mpi_cluster.methods.hdbscan.automatic.choice import KS, Chooser
from mpi_cluster.methods.hdbscan.automatic.verdict import CLEAR, Evidence
from mpi_cluster.methods.hdbscan.method import Hdbscan

PLAIN_CORES = 0.95  # the share of the points that is core where nothing stands out
DIGITS = 4
MOSTLY = 0.8  # of what the trees surely show: an eps that holds less is worth a warning


def parameters(chooser: Chooser, eps: float | None, min_samples: int | None) -> tuple[float, int]:
    """Fills in whichever is None."""
    space, probes, index = chooser.domain.space, chooser.probes, chooser.index
    found, k = _best(chooser, min_samples)
    if eps is None:
        rounded = float(Context(DIGITS, ROUND_CEILING).create_decimal(repr(min(found, 1e150))))
        return min(rounded, min(space.periods or [math.inf]) / 2), k
    if chooser.in_piles:
        return eps, k
    # With the user's eps, keep the share of the points that is core.
    share = np.mean(chooser.radii(k) <= found) * PLAIN_CORES
    counts = probes.ask(lambda asker: index.counts(asker, space.reduced(eps)))
    needed = float(np.quantile(index.weight_of(counts), 1 - share, method="lower"))
    return eps, max(round(min(needed, 2**61)), chooser.in_weight(2))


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
    if chooser.in_piles:  # so each is a cluster
        gaps = chooser.probes.gaps
        return float(gaps.min()) / 2 if len(gaps) else 1.0, min_samples or 2
    k = min_samples or chooser.in_weight(min(KS[1], max(chooser.probes.distinct // 3, 2)))
    eps = float(np.quantile(chooser.radii(k), PLAIN_CORES, method="higher"))
    return max(eps, chooser.floor), k
