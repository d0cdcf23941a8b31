"""Clusters that are too few and too sparse for the automatic radius, but have empty space round."""

from dataclasses import replace

import numpy as np

from mpi_cluster.base.arrays import Bools
from mpi_cluster.methods.curd.scan import Candidates
from mpi_cluster.methods.curd.threshold import has_background
from mpi_cluster.methods.curd.touching import Touching
from mpi_cluster.points.extent import Extent

WIDENINGS = (2, 4, 8)  # the last is a tenth of the extent, where the usual radius is 1/75 of it


def radius_for_islands(
    candidates: Candidates, firsts: Bools, noise: Bools, least: int, extent: Extent
) -> float | None:
    """A wider one, at which some of the `noise` makes a cluster of its own of `least` points.

    It must neither join two clusters, each of which has one of the `firsts`, nor let the noise
    chain by chance. Of such radii, it is the one that gains most. Collective.
    """
    comm, masses = candidates.places.comm, candidates.counts * noise
    if comm.total(int(masses.sum())) < least:
        return None
    strays, best, most = candidates.places.part(np.flatnonzero(noise)), None, 0
    for radius in (factor * candidates.radius for factor in WIDENINGS):
        if has_background(strays, radius, extent):
            break
        touching = Touching(replace(candidates, radius=radius))
        clusters = touching.sizes(1, firsts)
        if comm.most(int(clusters.max(initial=0))) > 1:
            break
        sizes = touching.sizes(1, masses)[clusters == 0]
        if (gain := comm.total(int(sizes[sizes >= least].sum()))) > most:
            best, most = radius, gain
    return best
