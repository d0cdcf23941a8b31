"""The places in a file that could be its points, and the config lines that would read each."""

import posixpath
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass

import h5py
import yaml

from mpi_cluster.base.wording import listing
from mpi_cluster.errors import UserError
from mpi_cluster.formats.hdf5.bands import Band
from mpi_cluster.formats.hdf5.nodes import TableNode, find, looks_transposed
from mpi_cluster.formats.hdf5.producers import (
    holds_no_points,
    is_bookkeeping,
    is_pandas_store,
    why_unreadable,
)
from mpi_cluster.points.coordinate_names import likely_coordinates, named_coordinates

LISTED = 8  # in a message, which then fits a screen


@dataclass(frozen=True)
class Candidate:
    path: str
    rows: int
    width: int
    members: tuple[str, ...] = ()  # of a table, each of one column
    minor: bool = False  # probably says something about other points, like labels or masses

    @classmethod
    def of_array(cls, band: Band) -> "Candidate":
        return cls(band.name, band.rows, band.width, minor=band.width == 1)

    @classmethod
    def of_table(cls, path: str, members: dict[str, Band], minor: bool = False) -> "Candidate":
        rows = max(band.rows for band in members.values())
        return cls(path, rows, len(members), tuple(members), minor)

    @property
    def named_as_points(self) -> bool:
        widths = dict.fromkeys(self.members, 1) or {posixpath.basename(self.path): self.width}
        return bool(named_coordinates(widths))

    def advice(self) -> str:
        if self.members:
            heading = f"  {self.path}, {self.rows} rows of {listing(self.members)}"
            lines = config_lines(self.path, likely_coordinates(dict.fromkeys(self.members, 1)))
        else:
            heading = f"  {self.path}, shape ({self.rows}, {self.width})"
            lines = config_lines(self.path)
            lines += ["  transpose: true"] * looks_transposed(self.rows, self.width)
        return "\n".join([heading, *(f"    {line}" for line in lines)])


def config_lines(path: str, columns: list[str] | list[int] | None = None) -> list[str]:
    """The lines under `input:` for an array, or for a table, whose `columns` may be empty."""
    lines = [f"  dataset: {_yaml(path.lstrip('/') or '/')}"]
    if columns is not None:
        choice = "" if columns else "  # name the coordinates here"
        lines.append(f"  columns: {_yaml(columns)}{choice}")
    return lines


def candidates(file: h5py.File) -> list[Candidate]:
    """The likeliest first."""
    groups = [
        TableNode(path, node, None)
        for path, node in _walk(file)
        if isinstance(node, h5py.Group) and _is_plain(node)
    ]
    found = [
        c for group in groups for c in _in_table(file, group) if not holds_no_points(file, c.path)
    ]
    return sorted(found, key=lambda c: (c.minor, not c.named_as_points, -c.rows, -c.width))


def out_of_reach(file: h5py.File) -> list[str]:
    """A sentence on each thing that might be the points, but cannot be read."""
    return [
        f"{path} is {what}."
        for path, node in _walk(file)
        if (what := _broken_link(file, path) if node is None else why_unreadable(node))
    ]


def advice(file: h5py.File) -> str:
    """What the user can read from this file, and how."""
    found = candidates(file)
    lines = [each.advice() for each in found[:LISTED]]
    if len(found) > LISTED:
        lines.append(f"  and {len(found) - LISTED:,} smaller ones")
    if lines:
        how = "the lines under `input:` that would read it (or use --dataset and --columns)"
        lines.insert(0, f"It holds these, each with {how}:")
    lines += out_of_reach(file)[:LISTED]
    return "\n".join(lines) or "It holds no numeric dataset of one or two dimensions."


def require_reachable(file: h5py.File, name: str) -> None:
    """A lost file must not pass for an empty part, nor a sparse matrix's insides for points."""
    path = ""
    for step in filter(None, name.split("/")):
        path += f"/{step}"
        if not isinstance(file.get(posixpath.dirname(path)), h5py.Group):
            return
        node = file.get(path)
        if what := _broken_link(file, path) if node is None else why_unreadable(node):
            raise UserError(f"{path} in {file.filename} is {what}.")


def pandas_stores(file: h5py.File) -> list[str]:
    return [path for path, node in _walk(file) if is_pandas_store(node)]


def holds_only_frames(file: h5py.File) -> bool:
    return bool(pandas_stores(file)) and not candidates(file)


def _walk(file: h5py.File) -> Iterator[tuple[str, h5py.HLObject | None]]:
    """Yield each object once, or None for a broken link. Only plain groups are entered."""
    waiting, seen = deque(["/"]), set()
    while waiting:
        node = file.get(path := waiting.popleft())
        if isinstance(node, h5py.Group):
            if node.id in seen:
                continue
            seen.add(node.id)
            if _is_plain(node):
                paths = [posixpath.join(path, name) for name in node if isinstance(name, str)]
                waiting += [each for each in paths if not holds_no_points(file, each)]
        yield path, node


def _is_plain(group: h5py.Group) -> bool:
    return not why_unreadable(group) and not is_bookkeeping(group)


def _broken_link(file: h5py.File, path: str) -> str | None:
    if (link := file.get(path, getlink=True)) is None:
        return None
    target = getattr(link, "filename", "its target")
    return f"a link that leads nowhere: {target} is missing or damaged"


def _in_table(file: h5py.File, group: TableNode) -> Iterator[Candidate]:
    columns = {name: band for name, band in group.data.items() if band.width == 1}
    lengths = Counter(band.rows for band in columns.values())
    tables: dict[int, dict[str, Band]] = {rows: {} for rows in lengths if lengths[rows] > 1}
    arrays = []
    for name in group.names:
        if name in columns and columns[name].rows in tables:
            tables[columns[name].rows][name] = columns[name]
            continue
        held = find(file, f"{group.path}/{name}", None)
        if isinstance(held, Band) and name in group.data:
            arrays.append(held)
            yield Candidate.of_array(held)
        elif isinstance(held, TableNode) and isinstance(held.node, h5py.Dataset) and held.data:
            yield from _in_compound(held)
    for rows, members in tables.items():
        yield Candidate.of_table(group.path, members, _annotates(rows, len(members), arrays))


def _in_compound(table: TableNode) -> Iterator[Candidate]:
    """Each array field is a set of points, and the other fields together are one."""
    arrays = [band for band in table.data.values() if band.width > 1]
    yield from map(Candidate.of_array, arrays)
    if columns := {name: band for name, band in table.data.items() if band.width == 1}:
        minor = _annotates(len(table.node), len(columns), arrays)
        yield Candidate.of_table(table.path, columns, minor)


def _annotates(rows: int, width: int, arrays: list[Band]) -> bool:
    """Whether columns are labels or masses of an array beside them, and not x, y to its v."""
    beside = {posixpath.basename(array.name): array.width for array in arrays if array.rows == rows}
    return width == 1 or bool(named_coordinates(beside))


def _yaml(value: str | list[str] | list[int]) -> str:
    flow = yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, width=10**6)
    return flow.strip()[1:-1]
