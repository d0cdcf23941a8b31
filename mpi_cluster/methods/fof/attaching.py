"""Particles that take no part in the linking, and take the label of the nearest one that does.

That one may be in no halo, as in SWIFT, Gadget-4 and Arepo.
"""

from dataclasses import replace

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Floats
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.methods.base import MetricMethod
from mpi_cluster.neighbours.tree import TreeIndex
from mpi_cluster.parallel.route import fetch
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.extra_axes import with_groups
from mpi_cluster.points.groups import UNKNOWN


def nearest_labels(
    method: MetricMethod, cloud: Cloud, labels: Array, reaches: Floats, others: Cloud
) -> Array:
    """Within the nearest point's own reach. Of equally near ones, the lowest row's. Collective."""
    comm, found = cloud.comm, np.full(len(others.points), NOISE, labels.dtype)
    if not comm.total(bool((labels != NOISE).any())) or not others.total:
        return found
    asked = np.arange(len(others.points))
    groups = None
    if cloud.groups is not None and others.groups is not None:
        asked = np.flatnonzero(others.groups != UNKNOWN)
        groups = np.concatenate([cloud.groups, others.groups[asked]])

    # Embedded as one cloud, both get the same periodic images and the same places for groups.
    points = np.concatenate([cloud.points, others.points[asked]])
    both = replace(cloud, points=points, starts=comm.starts(len(points)), groups=None)
    both, space = with_groups(*method.embedded(both), groups)
    linked, asker = (
        replace(both, points=each, starts=comm.starts(len(each)))
        for each in np.split(both.points, [len(labels)])
    )

    limits = np.minimum(reaches**2, space.within_group(np.inf))
    longest = np.full(len(asked), comm.max(np.array([limits.max(initial=0)]))[0])
    domain = Domain(linked, space)
    reduced, nearest = TreeIndex(domain).nearest(asker, 1, longest, domain.rows())
    labels, limits = (fetch(comm, linked.starts, nearest, it) for it in (labels, limits))
    found[asked] = np.where(reduced <= limits, labels, NOISE)[:, 0]
    return found
