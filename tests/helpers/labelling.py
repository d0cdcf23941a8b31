"""Points with known labels, and labelled copies of them with a column of every type."""

from pathlib import Path

import numpy as np
from commands import blobs, reference
from sources import survey

from mpi_cluster.formats.reader import Added
from mpi_cluster.tables.labelled import plan_copies

POINTS = blobs(600).round(2)
LABELS, CORE = reference(POINTS, 0.505, 5)
X, Y = POINTS.T
FIT = "--eps 0.505 --min-samples 5"
ADDED = np.rec.fromarrays(
    [LABELS, LABELS[::-1], CORE, np.arange(600) / 1024],
    dtype=[("cluster", "i4"), ("cluster_2", "i8"), ("core", "?"), ("probability", "f8")],
).view(np.ndarray)


def label(path, name, replacing=False, **keys):
    """Copy the input to `name`, with the columns of ADDED."""
    done = 0

    def take(count):
        nonlocal done
        done += count
        return ADDED[done - count : done]

    (copy,) = plan_copies(survey(path, **keys), name, False, list(ADDED.dtype.names), replacing)
    copy.write(Path(name), Added(ADDED.dtype, take))
    assert done == len(ADDED)
    return name


def assert_labelled(table, prefix="", kinds="iibf"):
    """Of anything that gives its columns by name."""
    for name, kind in zip(ADDED.dtype.names, kinds, strict=True):
        column = np.asarray(table[prefix + name])
        np.testing.assert_array_equal(column, ADDED[name], name)
        assert column.dtype.kind == kind, name
