"""Particles that take no part in the linking, and join the halo of the nearest member."""

from dataclasses import replace

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.methods.fof.method import Fof
from mpi_cluster.neighbours.tree import TreeIndex
from mpi_cluster.parallel.route import fetch
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.extra_axes import with_groups
from mpi_cluster.points.groups import UNKNOWN


def attached_labels(method: Fof, cloud: Cloud, labels: Array, others: Cloud) -> Array:
    """Of equally near members, the lowest row's. Both clouds are scaled alike. Collective."""
    comm, found = cloud.comm, np.full(len(others.points), NOISE, labels.dtype)
    rows = np.flatnonzero(labels != NOISE)
    if not comm.total(len(rows)) or not others.total:
        return found
    members, asked = cloud.part(rows), np.arange(len(others.points))
    groups = None
    if members.groups is not None and others.groups is not None:
        asked = np.flatnonzero(others.groups != UNKNOWN)
        groups = np.concatenate([members.groups, others.groups[asked]])

    # Embedded as one cloud, both get the same periodic images and the same places for groups.
    points = np.concatenate([members.points, others.points[asked]])
    both = replace(members, points=points, starts=comm.starts(len(points)), groups=None)
    both, space = with_groups(*method.embedded(both), groups)
    members, asker = (
        replace(both, points=each, starts=comm.starts(len(each)))
        for each in np.split(both.points, [len(rows)])
    )

    limits = np.minimum(method.lengths(cloud)[rows] ** 2, space.within_group(np.inf))
    longest = np.full(len(asked), comm.max(np.array([limits.max(initial=0)]))[0])
    domain = Domain(members, space)
    reduced, nearest = TreeIndex(domain).nearest(asker, 1, longest, domain.rows())
    labels, limits = (fetch(comm, members.starts, nearest, it) for it in (labels[rows], limits))
    found[asked] = np.where(reduced <= limits, labels, NOISE)[:, 0]
    return found
