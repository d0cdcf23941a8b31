"""Which columns set each large cluster apart from the others."""

import numpy as np

from mpi_cluster.base.arrays import Floats
from mpi_cluster.reporting.markup import section, short_name, table, tag
from mpi_cluster.reporting.rows import PIECE_VALUES, pieces
from mpi_cluster.reporting.scene import Scene
from mpi_cluster.reporting.sections.sizes import label_column
from mpi_cluster.reporting.stored import Stored, space_of

MOST_NAMED = 3  # for each cluster
SLIGHT = 0.5  # standard deviations
POSITIONS = {"x", "y", "z"}


def contrasts_section(result: Stored, labels: list[int], scene: Scene | None) -> str:
    """Where the columns are a position, the picture says it better."""
    names = result.column_names
    placed = len(names) < 3 or space_of(result).periods or {n.lower() for n in names} <= POSITIONS
    if placed or len(labels) < 2 or scene is None or scene.stand_in:
        return ""
    total, size = _sum_of_members(result)
    spread, cells = scene.sample.std(axis=0, dtype=np.float64), []
    for label in labels:
        own, centre = int(result.clusters.size[label]), result.clusters.centroid[label]
        gaps = np.nan_to_num(
            (centre - (total - own * centre) / (size - own)) / spread, posinf=0, neginf=0
        )
        gaps[np.ptp(scene.sample, axis=0) == 0] = 0
        named = [
            f"{'high' if gaps[axis] > 0 else 'low'} {short_name(names[axis])} ({gaps[axis]:+.1f})"
            for axis in np.argsort(-np.abs(gaps), kind="stable")[:MOST_NAMED]
            if abs(gaps[axis]) >= SLIGHT
        ]
        cells.append(", ".join(named) or "no single column")
    columns = label_column(result, labels, scene.colouring), ["differs most by", *cells]
    heads, *rows = zip(*columns, strict=True)
    remarks = (
        "Each figure is the cluster's mean less that of the other clusters' points, in standard "
        "deviations of the whole column."
    )
    return section("What sets each apart", tag("p", remarks), table(heads, rows, "words"))


def _sum_of_members(result: Stored) -> tuple[Floats, int]:
    """Of all clustered points; and their number."""
    total, size = np.zeros(len(result.column_names)), 0
    for rows in pieces(result.count, PIECE_VALUES // len(total)):
        sizes = result.clusters.size[rows]
        total += sizes @ result.clusters.centroid[rows]
        size += int(sizes.sum())
    return total, size
