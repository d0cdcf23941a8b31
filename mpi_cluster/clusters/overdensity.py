"""Spherical overdensity: the largest sphere round each centre that is dense enough. Collective.

Let r(m) be the radius at which a mass m has just that density. If m bounds the answer's mass from
above, then so does the mass within r(m). Starting from all the mass, this iteration falls to the
largest sphere that qualifies, and stops there. Any upper bound serves for a step, so the first
steps are *rough*: they count whole nodes of the tree, which is far quicker.
"""

import math
from dataclasses import replace

import numpy as np

from mpi_cluster.base.arrays import Floats, Ints
from mpi_cluster.clusters.sums import ClusterSums
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.neighbours.tree import TreeIndex
from mpi_cluster.parallel.route import fetch
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.extra_axes import with_groups
from mpi_cluster.points.space import Space
from mpi_cluster.points.weights import summable

ROUGH = 2.0**2  # of the squared radius: a rough step may count points up to twice as far
FALLING = 0.5  # steps stay rough while each leaves less than this share of the mass


def overdense_spheres(
    particles: Cloud, space: Space, centres: Ints, volume: float, contrast: float
) -> tuple[Floats, Floats]:
    """The radius and mass round each of some global rows of a scaled cloud. Its weights are masses.

    The mean density is that of each group's particles in `volume`.
    """
    comm, dims = particles.comm, particles.dims
    particles, unit = _in_one_mass(particles)
    totals = _mass_of_group(particles, centres)
    cloud, space = with_groups(space.embed(particles), space, particles.groups)
    index = TreeIndex(Domain(cloud, space))
    points = fetch(comm, cloud.starts, centres, cloud.points)
    ball = math.pi ** (dims / 2) / math.gamma(dims / 2 + 1)

    def radii(masses: Ints, totals: Ints) -> Floats:
        return np.asarray((masses / totals.clip(1) * (volume / contrast / ball)) ** (1 / dims))

    masses, rough, active = totals.copy(), np.ones(len(centres), bool), np.arange(len(centres))
    while comm.total(len(active)):
        limits = radii(masses[active], totals[active]) ** 2
        inner, outer = np.minimum(
            [limits, limits * np.where(rough[active], ROUGH, 1)], space.within_group(np.inf)
        )
        found = index.sums_within(Cloud.of(points[active], comm, cloud.threads), inner, outer)
        going_on = rough[active] | (found < masses[active])
        rough[active] &= found < FALLING * masses[active]
        masses[active] = np.minimum(masses[active], found)
        active = active[going_on]
    return radii(masses, totals), np.asarray(index.weight_of(masses) * unit)


def _in_one_mass(cloud: Cloud) -> tuple[Cloud, float]:
    """Where all particles weigh the same, counting them is exact."""
    if cloud.weights is None:
        return cloud, 1.0
    weights = cloud.weights
    least, most = cloud.comm.extremes(weights.min(initial=np.inf), weights.max(initial=-np.inf))
    return (replace(cloud, weights=None), float(least)) if least == most else (cloud, 1.0)


def _mass_of_group(cloud: Cloud, rows: Ints) -> Ints:
    """Of each of some global rows, in the index's units."""
    comm, masses = cloud.comm, summable(cloud)[0]
    if cloud.groups is None:
        return np.full(len(rows), cloud.total if masses is None else comm.total(int(masses.sum())))
    totals = ClusterSums(cloud, cloud.groups, cloud.group_count()).sizes(masses)
    groups = fetch(comm, cloud.starts, rows, cloud.groups)
    return fetch(comm, comm.starts(len(totals)), groups, totals)
