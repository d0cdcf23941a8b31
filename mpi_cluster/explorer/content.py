"""What the page holds: the points, their columns, and the clusters of each level."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from mpi_cluster.base.arrays import Array, Ints, Points, starts_of
from mpi_cluster.base.wording import counted, describe_left_out
from mpi_cluster.explorer.packing import Json, Packer
from mpi_cluster.explorer.placement import Placement
from mpi_cluster.explorer.reading import LONGEST_LIST, TRIAL_ROWS, SampledRows, Selection
from mpi_cluster.explorer.sample import Membership, Sampler
from mpi_cluster.formats.arrow_tables import to_arrow
from mpi_cluster.reporting.colours import NOISE_GREY, PALETTE
from mpi_cluster.reporting.markup import percent, readable, short_name
from mpi_cluster.reporting.rows import values_at
from mpi_cluster.reporting.sections.answer import method_line, origin, title
from mpi_cluster.reporting.stored import Stored, in_metres

# Of the stored table, these have headings of their own or are left out.
NOT_AS_STORED = ("size", "centroid", "lower", "upper", "peak")
HEADINGS = {"first_time": "first time", "last_time": "last time"}


@dataclass(frozen=True)
class Content:
    title: str
    facts: Json  # in which each array is the place of its blob
    blobs: list[tuple[str, bytes]]

    @property
    def bytes(self) -> int:
        return sum(len(text) for _, text in self.blobs)


@np.errstate(all="ignore")  # fill values such as 1e308 overflow
def content_of(
    result: Stored, sampler: Sampler, selection: Selection, sample: SampledRows
) -> Content:
    packer, sampled = Packer(), len(sample.rows)
    placed = np.isfinite(sample.points).all(axis=1)
    sample = sample if placed.all() else sample.among(sample.rows[placed])
    placement = Placement.of(result, selection, sample)
    levels = zip(_level_names(result), sampler.levels, strict=True)
    facts = {
        "origin": origin(result),
        "recipe": method_line(result, result.sweep.values if result.sweep else ()),
        "notes": _notes(result, selection, sample, sampled, placement.projection.remark),
        "palette": PALETTE,
        "grey": NOISE_GREY,
        **placement.facts(),
        "places": [packer.array(axis) for axis in placement.projected.T],
        "rows": packer.array(np.diff(sample.rows, prepend=0)),
        "files": _files(selection),
        "columns": _own_columns(packer, selection, sample),
        "levels": [
            name | _level(result, packer, membership, sample, placement, first=not place)
            for place, (name, membership) in enumerate(levels)
        ],
        "groups": sampler.groups and _groups(result, packer, sampler.groups, sample.rows),
    }
    return Content(title(result), facts, packer.blobs)


def _notes(
    result: Stored, selection: Selection, sample: SampledRows, sampled: int, remark: str
) -> list[str]:
    notes = [remark, *sample.warnings]
    if sampled < result.points:
        notes.append(
            f"This is a sample of {sampled:,} of the {result.points:,} points, which favours small "
            "clusters so that they survive. The table counts all points."
        )
    if unplaced := sampled - len(sample.rows):
        notes.append(f"Not drawn, for want of a value to draw by: {counted(unplaced, 'point')}.")
    if result.left_out:
        notes.append(f"Left out: {describe_left_out(result.left_out)}.")
    if selection.unshown:
        notes.append(f"Hovering leaves out {counted(selection.unshown, 'column')}.")
    return list(filter(None, notes))


def _files(selection: Selection) -> list[tuple[str, int]]:
    """Of several: each one's name and rows."""
    files = selection.source.file_rows
    return [(short_name(Path(it).name), rows) for it, rows in files.items() if len(files) > 1]


def _level_names(result: Stored) -> list[Json]:
    if result.sweep is None:
        return [{"name": "", "value": 0}]
    key = result.sweep.key
    values, unit = result.sweep.values[key].tolist(), " m" * in_metres(result, key)
    return [{"name": f"{key} {readable(value)}{unit}", "value": value} for value in values]


def _level(
    result: Stored,
    packer: Packer,
    membership: Membership,
    sample: SampledRows,
    placement: Placement,
    first: bool,
) -> Json:
    labels, count = values_at(membership.numbers, sample.rows), len(membership.sizes)
    drawn, members = _numbered(labels)
    table = {"cluster": to_arrow(drawn), "points": to_arrow(membership.sizes[drawn])}
    table |= _examples(sample.cells, members, placement.projected)
    table |= _stored_columns(result, drawn) if first else {}
    noise = result.points - int(membership.sizes.sum())
    partly = f", of which {len(drawn):,} are drawn" * (len(drawn) < count)
    return {
        "found": counted(count, "cluster") if count else "No clusters",
        "among": f"in {counted(result.points, 'point')}{partly}",
        "noise": f"{percent(noise, result.points)} noise",
        "members": packer.array(members),
        "hues": packer.array(placement.colouring(labels).palette_places(drawn)),
        "table": [it for name, cells in table.items() for it in packer.columns(name, cells)],
    }


def _examples(cells: pa.Table, members: Ints, projected: Points) -> dict[str, pa.Array]:
    """Of the first column of sentences, the one nearest to each cluster's middle."""
    name = next((name for name in cells.column_names if _is_prose(cells[name])), None)
    if name is None:
        return {}
    rows = np.flatnonzero(members >= 0)
    owners, sizes = members[rows], np.bincount(members[rows])
    offsets = [it - (np.bincount(owners, it) / sizes)[owners] for it in projected[rows].T]
    squares = np.square(offsets).sum(axis=0)
    nearest = rows[np.lexsort((squares, owners))[starts_of(sizes)[:-1]]]
    return {f"a typical {name}": cells[name].take(to_arrow(nearest))}


def _is_prose(cells: pa.ChunkedArray) -> bool:
    """Whether most are unlike the others, and have several words."""
    few = cells[:TRIAL_ROWS].to_pylist() if cells.type == pa.string() else []
    return 2 * len({text for text in few if text and len(text.split()) > 2}) > len(few)


def _numbered(numbers: Array) -> tuple[Ints, Ints]:
    """The distinct ones that are not negative, and each one's place among them or -1."""
    distinct = np.unique(numbers[numbers >= 0]).astype(np.int64)
    return distinct, np.where(numbers >= 0, distinct.searchsorted(numbers), -1)


def _stored_columns(result: Stored, labels: Ints) -> dict[str, pa.Array]:
    """What the result's own table has, which is of the first level."""
    clusters = result.clusters
    stored = {name: it for name, it in vars(clusters).items() if name not in NOT_AS_STORED}
    table = {
        HEADINGS.get(name, name): to_arrow(values_at(column, labels), result.zones.get(name))
        for name, column in (stored | result.statistics).items()
        if column is not None and np.prod(column[:0].shape[1:]) <= LONGEST_LIST
    }
    if len(result.column_names) <= LONGEST_LIST:
        centres = values_at(clusters.centroid, labels).T
        table |= {f"mean {it}": to_arrow(centres[k]) for k, it in enumerate(result.column_names)}
    return table


def _own_columns(packer: Packer, selection: Selection, sample: SampledRows) -> list[Json]:
    def head(name: str) -> str:
        return f"column {name}" if name.isdecimal() and not selection.source.first.named else name

    cells = sample.cells
    return [it for name in cells.column_names for it in packer.columns(head(name), cells[name])]


def _groups(result: Stored, packer: Packer, membership: Membership, rows: Ints) -> Json:
    assert result.groups is not None
    drawn, members = _numbered(values_at(membership.numbers, rows))
    names = to_arrow(values_at(result.groups.name, drawn), result.zones.get("group"))
    (column,) = packer.columns(str(result.config["input"]["group"]), names)
    return {"members": packer.array(members), "names": column}
