"""Merges repeated rows, where each would otherwise make the same long search."""

import math
from dataclasses import replace

import numpy as np

from mpi_cluster.domain.blocks import Domain
from mpi_cluster.points.sampling import hashed_rows

LEAST_COLUMNS = 6  # with fewer, a search costs little more than merging
LEAST_POINTS = 4096  # with fewer, even the longest searches are soon done
# A sample of so many times the root of the points has SAMPLED^2 / 2 pairs of equal rows for each
# further copy that the mean row has.
SAMPLED = 8


def merged_duplicates(domain: Domain) -> Domain:
    """Each point once, weighing as much as its copies, if that halves the points. Collective."""
    cloud, comm = domain.cloud, domain.cloud.comm
    narrow = domain.space.measured(cloud.dims) < LEAST_COLUMNS
    if narrow or cloud.total < LEAST_POINTS or cloud.weights is not None:
        return domain
    with cloud.log.stage("index"):
        rows = hashed_rows(domain.owned, SAMPLED * math.isqrt(domain.owned), 0, domain.owned)
        keys = np.sort(domain.vectors.take(rows).keys(1))
        if 2 * comm.total(int(np.count_nonzero(keys[1:] == keys[:-1]))) < SAMPLED**2 * comm.size:
            return domain
        distinct = domain.distinct()
        if 2 * comm.total(distinct.owned) > cloud.total:
            return domain
        distinct.cloud = replace(cloud, weights=distinct.to_rows(distinct.copies.astype(float)))
    return distinct
