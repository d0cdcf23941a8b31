"""The places in a file that could be its points, and the config lines that would read each."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import h5py
import yaml

from mpi_cluster.storage.bands import Band
from mpi_cluster.storage.files import CONVERT
from mpi_cluster.storage.layouts import Table, find, is_pandas_store

LISTED = 8
NAMES_LISTED = 40
POINT_ARRAYS = {"points", "coordinates", "coords", "positions", "pos", "xyz"}
COORDINATES = [
    ("x", "y", "z"),
    ("xnm", "ynm", "znm"),
    ("lat", "lon"),
    ("lat", "lng"),
    ("latitude", "longitude"),
]


@dataclass(frozen=True)
class Candidate:
    path: str
    rows: int
    width: int
    members: tuple[str, ...] = ()  # of a table
    minor: bool = False  # probably says something about other points, like labels or masses

    @classmethod
    def of_array(cls, band: Band) -> "Candidate":
        return cls(band.name, band.rows, band.width, minor=band.width == 1)

    @classmethod
    def of_table(cls, path: str, members: dict[str, Band], minor: bool = False) -> "Candidate":
        rows = max(band.rows for band in members.values())
        return cls(path, rows, sum(band.width for band in members.values()), tuple(members), minor)

    def advice(self) -> str:
        heading = f"  {self.path}, shape ({self.rows}, {self.width})"
        if self.members:
            heading = f"  {self.path}, {self.rows} rows of {listing(self.members)}"
        return "\n".join([heading, *(f"    {line}" for line in self.config_lines())])

    def config_lines(self) -> list[str]:
        lines = [f"  dataset: {_yaml(self.path.lstrip('/') or '/')}"]
        if self.members:
            lines.append(f"  columns: {_yaml(_likely_coordinates(self.members))}")
        elif looks_transposed(self.rows, self.width):
            lines.append("  transpose: true")
        return lines


def looks_transposed(rows: int, width: int) -> bool:
    """Whether a shape is surely (columns, rows). Five embeddings of 300 columns are not."""
    return (0 < rows <= 4 and width > 32) or (width > 4096 and width > 100 * rows > 0)


def candidates(file: h5py.File) -> list[Candidate]:
    """The likeliest first."""
    found = [each for group in _groups(file) for each in _in_table(Table(group.name, group, False))]
    return sorted(found, key=lambda each: (each.minor, -each.rows, -each.width))


def advice(file: h5py.File) -> str:
    """What the user can read from this file, and how."""
    found = candidates(file)
    lines = [each.advice() for each in found[:LISTED]]
    if len(found) > LISTED:
        lines.append(f"  and {len(found) - LISTED:,} smaller ones")
    if lines:
        lines.insert(0, "It holds these, each with the lines under `input:` that would read it:")
    if stores := pandas_stores(file):
        lines.append(f"It holds a pandas store ({listing(stores)}): run `{CONVERT}` first.")
    return "\n".join(lines) or "It holds no numeric dataset of one or two dimensions."


def pandas_stores(file: h5py.File) -> list[str]:
    return [group.name for group in _walk(file) if is_pandas_store(group)]


def listing(names: list[str] | tuple[str, ...]) -> str:
    more = f" and {len(names) - NAMES_LISTED:,} more" if len(names) > NAMES_LISTED else ""
    return ", ".join(names[:NAMES_LISTED]) + more


def _walk(file: h5py.File) -> Iterator[h5py.Group]:
    """Each group once, but not the insides of pandas stores nor MATLAB's #refs#."""
    waiting, seen = [file["/"]], set()
    while waiting:
        group = waiting.pop(0)
        if group.id in seen:
            continue
        seen.add(group.id)
        yield group
        if not is_pandas_store(group):
            names = [name for name in group if isinstance(name, str) and name[0] != "#"]
            children = map(group.get, names)
            waiting += [each for each in children if isinstance(each, h5py.Group)]


def _groups(file: h5py.File) -> list[h5py.Group]:
    # A group behind an external link knows only its name in the other file.
    return [group for group in _walk(file) if group.file == file and not is_pandas_store(group)]


def _in_table(group: Table) -> Iterator[Candidate]:
    if {"data", "indices", "indptr"} <= set(group.names):  # a sparse matrix
        return
    columns = {name: band for name, band in group.data.items() if band.width == 1}
    lengths = Counter(band.rows for band in columns.values())
    tables: dict[int, dict[str, Band]] = {rows: {} for rows in lengths if lengths[rows] > 1}
    arrays = []
    for name in group.names:
        if name in columns and columns[name].rows in tables:
            tables[columns[name].rows][name] = columns[name]
            continue
        held = find(group.node.file, f"{group.path}/{name}", False)
        if isinstance(held, Band) and name in group.data:
            arrays.append(held)
            yield Candidate.of_array(held)
        elif isinstance(held, Table) and isinstance(held.node, h5py.Dataset) and held.data:
            yield from _in_compound(held)
    for rows, members in tables.items():
        yield Candidate.of_table(group.path, members, _annotates(rows, len(members), arrays))


def _in_compound(table: Table) -> Iterator[Candidate]:
    """Each array field is a set of points, and the other fields together are one."""
    arrays = [band for band in table.data.values() if band.width > 1]
    yield from map(Candidate.of_array, arrays)
    if columns := {name: band for name, band in table.data.items() if band.width == 1}:
        minor = _annotates(len(table.node), len(columns), arrays)
        yield Candidate.of_table(table.path, columns, minor)


def _annotates(rows: int, width: int, arrays: list[Band]) -> bool:
    """Whether columns are labels or masses of an array beside them, and not x, y to its v."""
    names = [array.name.rpartition("/")[2].lower() for array in arrays if array.rows == rows]
    return width == 1 or not POINT_ARRAYS.isdisjoint(names)


def _likely_coordinates(members: tuple[str, ...]) -> list[str]:
    by_lower_case = {name.lower(): name for name in members}
    for family in COORDINATES:
        if all(name in by_lower_case for name in family[:2]):
            return [by_lower_case[name] for name in family if name in by_lower_case]
    return list(members[:3])


def _yaml(value: str | list[str]) -> str:
    flow = yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, width=10**6)
    return flow.strip()[1:-1]
