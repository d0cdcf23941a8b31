"""The statistics that the job was asked for, of the largest clusters."""

import numpy as np

from mpi_cluster.base.arrays import Array
from mpi_cluster.reporting.colours import Colouring
from mpi_cluster.reporting.markup import readable, section, shortened, table, tag
from mpi_cluster.reporting.sections.sizes import label_column
from mpi_cluster.reporting.stored import Stored

MOST_COLUMNS = 40


def statistics_section(result: Stored, labels: list[int], colouring: Colouring) -> str:
    if not result.statistics or not labels:
        return ""
    columns = [label_column(result, labels, colouring)]
    for name, values in list(result.statistics.items())[:MOST_COLUMNS]:
        columns.append([shortened(name, 40), *(_cell(values[label]) for label in labels)])
    heads, *rows = zip(*columns, strict=True)
    weights = result.config["output"].get("average_by")
    told = (
        ""
        if weights is None
        else tag("p", f"Each mean and std is weighted by {readable(weights)}.")
    )
    return section("Statistics", told, table(heads, rows, "figures"))


def _cell(value: Array) -> str:
    if value.dtype.kind == "M":
        return str(np.datetime_as_string(value, "s")).replace("T", " ")
    return readable(value.tolist())
