"""Statistics of a column of text, which is read after the clustering. Everything is collective."""

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Bools, even_starts
from mpi_cluster.base.texts import text_type
from mpi_cluster.clusters.pair_counts import modes
from mpi_cluster.command.outcome import Outcome
from mpi_cluster.parallel.route import Route
from mpi_cluster.points.groups import Groups
from mpi_cluster.tables.columns import Column
from mpi_cluster.tables.reading import read_texts


def commonest_texts(outcome: Outcome, column: Column) -> tuple[Array, Bools]:
    """This rank's slice, empty for a cluster with no text; and the rows that have none."""
    cloud, clustering = outcome.cloud, outcome.clustering
    coded, absent = outcome.share.names(column)
    names, numbers = Groups.of(cloud.comm, coded)
    labels = np.where(absent, NOISE, clustering.labels)
    found, filled = modes(cloud, labels, clustering.count, numbers)
    return _filled(outcome, names.names_of(cloud.comm, found[filled]), filled), absent


def texts_at_peaks(outcome: Outcome, column: Column) -> Array:
    """This rank's slice. Of the input, only these cells are kept."""
    comm, source = outcome.cloud.comm, outcome.share.source
    filled = outcome.shapes.peak_rows >= 0
    rows, shares = outcome.input_peak_rows[filled], even_starts(source.rows, comm.size)
    readers = np.searchsorted(shares, rows, side="right") - 1
    route = Route(comm, readers * (outcome.share.access.io == "all"))
    asked = route.forward(rows)
    with comm.agreeing():
        texts = read_texts(source, column, asked)
    return _filled(outcome, route.back(np.array(texts, object)), filled)


def _filled(outcome: Outcome, texts: Array, filled: Bools) -> Array:
    longest = outcome.cloud.comm.most(max(map(len, texts.tolist()), default=0))
    table = np.full(len(filled), b"", text_type(longest))
    table[filled] = texts
    return table
