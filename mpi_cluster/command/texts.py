"""Statistics of a column of text, which is read after the clustering. Everything is collective."""

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Bools, even_starts
from mpi_cluster.clusters.tally import modes
from mpi_cluster.command.outcome import Outcome
from mpi_cluster.parallel.route import Route
from mpi_cluster.points.groups import Groups
from mpi_cluster.tables.columns import Column

# In a table every text takes the room of the longest. They are cut only if that passes both.
LONG_TEXT, TABLE_BYTES = 1 << 10, 1 << 28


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
        texts = source.texts_at(column, asked)
    longest = comm.most(max(map(len, texts), default=1))
    if longest > (width := max(LONG_TEXT, TABLE_BYTES // max(outcome.clustering.count, 1))):
        outcome.cloud.log.note(f"In {column.name}_at_peak, texts are cut to {width:,} bytes.")
        texts = [each[:width].decode(errors="ignore").encode() for each in texts]
    return _filled(outcome, route.back(np.array(texts, f"S{min(longest, width) or 1}")), filled)


def _filled(outcome: Outcome, texts: Array, filled: Bools) -> Array:
    width = outcome.cloud.comm.most(int(np.strings.str_len(texts).max(initial=1)))
    table = np.zeros(len(filled), f"S{width}")
    table[filled] = texts
    return table
