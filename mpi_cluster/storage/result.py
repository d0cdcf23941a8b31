"""Reading a result file. docs/result-format.md describes it."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

import h5py
import numpy as np
import yaml

from mpi_cluster.base.arrays import Array, Floats, Ints
from mpi_cluster.base.texts import decoded
from mpi_cluster.errors import UserError
from mpi_cluster.storage.opening import open_to_read

FIRST_FORMAT, SECOND_FORMAT, FORMAT_VERSION = 1, 2, 3
DATE_UNIT = "time_unit_since_1970"  # an attribute of whole numbers that are dates
TIME_ZONE = "time_zone"  # another of theirs, if they have one
ORIGIN = "predicted_from"  # in the /method of a result that holds predicted labels
TEXTS_GROUP = "texts"  # under it, the bytes of each dataset that holds only their spans
PER_RANK = ("threads", "points", "halo", "bytes_sent", "peak_memory")
TEXTS = ("instruction_set", "stages", "notes", "warnings")


class Sliceable(Protocol):
    """An array that stays in its file until it is sliced."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: Any) -> Array: ...


Column = TypeVar("Column", bound=Sliceable)
Layout: TypeAlias = dict[str, tuple[tuple[int, ...], np.dtype[Any]]]  # by each dataset's path


@dataclass(frozen=True)
class Clusters(Generic[Column]):
    """One row per cluster, in input units."""

    size: Column
    centroid: Column
    lower: Column
    upper: Column
    group: Column | None = None  # its own value
    first_time: Column | None = None
    last_time: Column | None = None
    # With `output.shape`, in the unit of eps:
    radius: Column | None = None
    peak_row: Column | None = None
    peak: Column | None = None  # in input units
    area: Column | None = None
    length: Column | None = None
    width: Column | None = None
    heading: Column | None = None
    duration: Column | None = None
    # With `method.overdensity`:
    so_radius: Column | None = None
    so_mass: Column | None = None
    # With `output.tracks`:
    next: Column | None = None
    track: Column | None = None


@dataclass(frozen=True)
class Groups(Generic[Column]):
    """Each input row's group number; and for each number, the group's own value and counts."""

    of_row: Column
    name: Column
    size: Column
    clusters: Column
    noise: Column


@dataclass(frozen=True)
class Sweep(Generic[Column]):
    """One row per listed value. The `values` are attributes too, such as `eps`."""

    key: str  # of the method, which was given the list
    values: dict[str, Array]  # of that key first, and of any that follow from it
    labels: Column
    clusters: Ints
    noise: Ints
    largest: Ints  # the size of the largest cluster

    def __getattr__(self, name: str) -> Array:
        if name not in vars(self).get("values", ()):
            raise AttributeError(name)
        return self.values[name]


@dataclass(frozen=True)
class Members(Generic[Column]):
    """Those of cluster c are `ids[offsets[c]:offsets[c + 1]]`."""

    offsets: Column
    ids: Column


@dataclass(frozen=True)
class Attached(Generic[Column]):
    """Particles of another type, which took the labels of the halos."""

    labels: Column
    members: Members[Column] | None


@dataclass(frozen=True)
class StoredCondensedTree(Generic[Column]):
    """One row per cluster of HDBSCAN's hierarchy, selected or not; the root is first."""

    parent: Column
    birth: Column
    death: Column
    size: Column
    stability: Column
    label: Column


@dataclass(frozen=True)
class StoredHierarchy:
    """The FCHO hierarchy."""

    linkage: Floats
    leaves: Ints
    q: Floats
    dimensions: Floats


@dataclass(frozen=True)
class Run:
    """How the job went. Arrays have one row per rank."""

    ranks: int
    io: str
    stages: list[str]
    seconds: Floats  # (ranks, stages)
    cpu_seconds: Floats
    threads: Ints
    points: Ints
    halo: Ints
    bytes_sent: Ints
    peak_memory: Ints  # bytes
    instruction_set: list[str]
    notes: list[str]
    warnings: list[str]
    layout: dict[str, Array]  # histograms, breakpoints and blocks, where the job has them


@dataclass(frozen=True)
class Result(Generic[Column]):
    path: Path
    count: int  # of clusters
    noise: int
    method: dict[str, Any]  # its name, the parameters used, and other scalars that it found
    labels: Column = field(repr=False)
    core: Column | None = field(repr=False)
    clusters: Clusters[Column] = field(repr=False)
    found: dict[str, Column] = field(repr=False)
    automatic: list[str] = field(repr=False)  # the parameters that the method chose
    hierarchy: StoredHierarchy | None = field(repr=False)
    run: Run = field(repr=False)
    version: str = field(repr=False)
    config: dict[str, Any] = field(repr=False)
    column_names: list[str] = field(repr=False)
    fingerprint: str = field(repr=False)  # of the input
    probabilities: Column | None = field(default=None, repr=False)
    outlier_scores: Column | None = field(default=None, repr=False)
    assigned: Column | None = field(default=None, repr=False)  # by `noise: assign`
    condensed_tree: StoredCondensedTree[Column] | None = field(default=None, repr=False)
    left_out: dict[str, int] = field(default_factory=dict)  # rows, by cause
    statistics: dict[str, Column] = field(default_factory=dict, repr=False)  # as z_mean
    members: Members[Column] | None = field(default=None, repr=False)
    groups: Groups[Column] | None = field(default=None, repr=False)
    time_zone: str | None = field(default=None, repr=False)  # of the times, which are in UTC
    zones: dict[str, str] = field(default_factory=dict, repr=False)  # of each column that has one
    sweep: Sweep[Column] | None = field(default=None, repr=False)
    attached: dict[str, Attached[Column]] = field(default_factory=dict, repr=False)

    @property
    def points(self) -> int:
        """The rows that were clustered."""
        return len(self.labels) - sum(self.left_out.values())


@dataclass(frozen=True)
class _Decoded:
    """Dates or text."""

    stored: h5py.Dataset

    def __len__(self) -> int:
        return len(self.stored)

    def __getitem__(self, rows: Any) -> Array:
        values = np.asarray(self.stored[rows])
        if _has_spans(self.stored):
            return decoded(self._texts(values))
        if values.dtype.kind == "S":
            return decoded(values)
        return values.view(f"M8[{self.stored.attrs[DATE_UNIT]}]")

    def _texts(self, spans: Array) -> Array:
        first = spans.min() if spans.size else 0
        data = self.stored.file[TEXTS_GROUP + self.stored.name][first : spans.max(initial=0)]
        joined, pairs = data.tobytes(), (spans - first).reshape(-1, 2).tolist()
        texts = [joined[start:stop] for start, stop in pairs]
        return np.array(texts, object).reshape(spans.shape[:-1])


def _has_spans(dataset: h5py.Dataset) -> bool:
    return TEXTS_GROUP + dataset.name in dataset.file


def _is_coded(dataset: h5py.Dataset) -> bool:
    return DATE_UNIT in dataset.attrs or dataset.dtype.kind == "S" or _has_spans(dataset)


def read_result(path: str | os.PathLike[str]) -> Result[Array]:
    """The whole result, as NumPy arrays."""
    with _opening(Path(path)) as file:
        return _result(Path(path), file, lambda dataset: np.asarray(dataset[()]))


@contextmanager
def open_result(path: str | os.PathLike[str]) -> Iterator[Result[Sliceable]]:
    """The result with its long arrays left in the file, to be sliced inside the block."""
    with _opening(Path(path)) as file:
        yield _result(Path(path), file, lambda dataset: dataset)


def layout_of(path: Path) -> Layout:
    with _opening(path) as file:
        names: list[str] = []
        file.visit(names.append)
        stored = ((name, file[name]) for name in names)
        return {name: (it.shape, it.dtype) for name, it in stored if isinstance(it, h5py.Dataset)}


def read_rows(path: Path, name: str, start: int, stop: int) -> Array:
    """Of a dataset of numbers."""
    with _opening(path) as file:
        return np.asarray(file[name][start:stop])


@contextmanager
def _opening(path: Path) -> Iterator[h5py.File]:
    try:
        file = open_to_read(path)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else "it is not HDF5, or is cut short"
        raise UserError(f"Cannot read {path}: {cause}. Name a job's output.path.") from None
    with file:
        if "format_version" not in file.attrs or not {"labels", "run"} <= set(file):
            raise UserError(f"{path} is not a result of mpi-cluster. Name a job's output.path.")
        if file.attrs["format_version"] not in range(FIRST_FORMAT, FORMAT_VERSION + 1):
            raise UserError(
                f"{path} has result format {file.attrs['format_version']}, and this version "
                f"reads up to format {FORMAT_VERSION}. Upgrade mpi-cluster."
            )
        yield file


def _result(path: Path, file: h5py.File, column: Callable[[Any], Column]) -> Result[Column]:
    def optional(name: str) -> Column | None:
        return column(file[name]) if name in file else None

    def columns(group: str) -> dict[str, Column]:
        datasets = file[group].items()
        return {name: column(_Decoded(it) if _is_coded(it) else it) for name, it in datasets}

    def members(group: str) -> Members[Column] | None:
        return Members(**columns(group)) if group in file else None

    tree, condensed = file.get("hierarchy"), "condensed_tree" in file
    statistics, about = columns("clusters"), file["input"]
    own = [each.name for each in fields(Clusters) if each.name in statistics]
    clusters = Clusters(**{name: statistics.pop(name) for name in own})
    config = yaml.safe_load(file.attrs["config"])
    causes = _texts(about["left_out_causes"]) if "left_out" in about else []
    return Result(
        path=path,
        count=len(file["clusters/size"]),
        noise=int(file["labels"].attrs["noise"]),
        method={key: np.asarray(value).tolist() for key, value in file["method"].attrs.items()},
        labels=column(file["labels"]),
        core=optional("core"),
        probabilities=optional("probabilities"),
        outlier_scores=optional("outlier_scores"),
        assigned=optional("assigned"),
        condensed_tree=StoredCondensedTree(**columns("condensed_tree")) if condensed else None,
        clusters=clusters,
        statistics=statistics,
        members=members("members"),
        groups=Groups(**columns("groups")) if "groups" in file else None,
        time_zone=file.get("clusters/first_time", about).attrs.get(TIME_ZONE),
        zones={
            name: zone for name, it in file["clusters"].items() if (zone := it.attrs.get(TIME_ZONE))
        },
        sweep=_sweep(file["sweep"], config["method"], column) if file.get("sweep") else None,
        attached={
            name: Attached(column(it["labels"]), members(f"{it.name}/members"))
            for name, it in file.get("attached", {}).items()
        },
        left_out={cause: int(about["left_out"][place]) for place, cause in enumerate(causes)},
        found=columns("method"),
        automatic=_texts(file["run/automatic"]),
        hierarchy=StoredHierarchy(**{name: each[()] for name, each in tree.items()})
        if tree
        else None,
        run=_run(file["run"]),
        version=file.attrs["version"],
        config=config,
        column_names=_texts(file["input/column_names"]),
        fingerprint=file["input"].attrs["fingerprint"],
    )


def _sweep(
    group: h5py.Group, method: dict[str, Any], column: Callable[[Any], Column]
) -> Sweep[Column]:
    values = {name: each[()] for name, each in group.items() if name != "labels"}
    counts = [values.pop(name) for name in ("clusters", "noise", "largest")]
    key = next(name for name in method if name in values and isinstance(method[name], list))
    return Sweep(key, {key: values[key]} | values, column(group["labels"]), *counts)


def _run(group: h5py.Group) -> Run:
    texts: dict[str, Any] = {name: _texts(group[name]) for name in TEXTS}
    figures = {name: group[name][()] for name in ("seconds", "cpu_seconds", *PER_RANK)}
    layout = {name: group[name][()] for name in set(group) - {*texts, *figures, "automatic"}}
    return Run(int(group.attrs["ranks"]), group.attrs["io"], layout=layout, **texts, **figures)


def _texts(dataset: h5py.Dataset) -> list[str]:
    return list(dataset.asstr()[()])
