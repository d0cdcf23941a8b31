"""The shapes and statistics that the job was asked for, of the largest clusters."""

from mpi_cluster.reporting.colours import Colouring
from mpi_cluster.reporting.markup import readable, section, short_name, table, tag
from mpi_cluster.reporting.rows import values_at
from mpi_cluster.reporting.sections.sizes import label_column
from mpi_cluster.reporting.stored import Stored
from mpi_cluster.reporting.values import value_texts, with_zone

MOST_COLUMNS = 40
SHAPES = ("radius", "area", "length", "width", "heading", "duration", "peak_row")
OTHERS = ("so_radius", "so_mass", "next", "track")


def shapes_section(result: Stored, labels: list[int], colouring: Colouring) -> str:
    stored = {name: getattr(result.clusters, name) for name in (*SHAPES, *OTHERS)}
    columns = [
        [name, *map(readable, values_at(column, labels).tolist())]
        for name, column in stored.items()
        if labels and column is not None
    ]
    if not columns:
        return ""
    heads, *rows = zip(label_column(result, labels, colouring), *columns, strict=True)
    return section("Measures", table(heads, rows, "figures"))


def statistics_section(result: Stored, labels: list[int], colouring: Colouring) -> str:
    if not result.statistics or not labels:
        return ""
    columns = [label_column(result, labels, colouring)]
    for name, column in list(result.statistics.items())[:MOST_COLUMNS]:
        values, zone = values_at(column, labels), result.zones.get(name)
        cells = (
            value_texts(values, zone)
            if values.dtype.kind == "M"
            else map(readable, values.tolist())
        )
        columns.append([with_zone(short_name(name), zone), *cells])
    heads, *rows = zip(*columns, strict=True)
    weights = result.config["output"].get("average_by")
    sentences = [
        f"Each mean and std is weighted by {readable(weights)}." * (weights is not None),
        f"These are the first {MOST_COLUMNS} columns." * (len(result.statistics) > MOST_COLUMNS),
    ]
    remarks = (tag("p", text) for text in sentences if text)
    return section("Statistics", *remarks, table(heads, rows, "figures"))
