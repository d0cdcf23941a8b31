"""The FCHO tree for anyone's labels."""

from dataclasses import replace
from typing import Any

import numpy as np

from mpi_cluster import pipeline
from mpi_cluster.base.arrays import NOISE, Array, label_type
from mpi_cluster.errors import UserError
from mpi_cluster.estimators.inputs import agreeing_on_faults, cloud_of, unmasked
from mpi_cluster.methods.fcho.hierarchy import Hierarchy, build_hierarchy
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.points.space import EUCLIDEAN


def fcho(X: Any, labels: Any, *, n_jobs: int | None = None, comm: Any = None) -> Hierarchy:
    """Group the labelled clusters of X by shape: `linkage`, `leaves`, `q` and `dimensions`.

    Labels are whole numbers, and negative ones are noise. `n_jobs` and `comm` are the estimators'.
    """
    with cloud_of(X, comm, n_jobs) as cloud:
        with agreeing_on_faults(cloud.comm):
            given = _whole_numbers(np.asarray(unmasked(labels, "labels")), len(cloud.points))
        numbers, names = _numbered(cloud.comm, given, cloud.total)
        tree = build_hierarchy(pipeline.checked(cloud), numbers, len(names), EUCLIDEAN)
    return replace(tree, leaves=names[tree.leaves])


def _whole_numbers(labels: Array, rows: int) -> Array:
    if labels.shape != (rows,):
        raise UserError(f"labels has shape {labels.shape}; X has {rows} rows.")
    if labels.dtype.kind == "i":
        return labels
    if labels.dtype.kind not in "ubf" or not (np.abs(labels) < 2**63).all() or (labels % 1).any():
        raise UserError("labels must be whole numbers, with -1 for noise.")
    return labels.astype(np.int64)


def _numbered(comm: Comm, labels: Array, rows: int) -> tuple[Array, Array]:
    """The labels renumbered from 0 without gaps, and what each number stood for."""
    top = comm.most(int(labels.max(initial=NOISE)))
    if labels.min(initial=0) < NOISE:
        labels = np.maximum(labels, NOISE)
    if top < rows:  # marking is much faster than sorting
        used = np.zeros(top + 2, np.uint8)
        used[labels] = 1
        names = np.flatnonzero(comm.max(used[:-1]))
    else:
        names = np.unique(comm.concatenate(np.unique(labels[labels >= 0]).astype(np.int64)))
    if len(names) <= top:
        labels = np.where(labels < 0, NOISE, np.searchsorted(names, labels))
    return np.ascontiguousarray(labels, label_type(len(names))), names
