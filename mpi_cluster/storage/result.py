"""Reading a result file. docs/result-format.md describes it."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, TypeAlias

import h5py
import numpy as np
import yaml

from mpi_cluster.base.arrays import Array
from mpi_cluster.base.texts import decoded
from mpi_cluster.errors import UserError
from mpi_cluster.storage.contents import (
    DATE_UNIT,
    FIRST_FORMAT,
    FORMAT_VERSION,
    TEXTS_GROUP,
    TIME_ZONE,
    Attached,
    Clusters,
    Groups,
    Members,
    Result,
    Run,
    Sliceable,
    StoredCondensedTree,
    StoredHierarchy,
    Sweep,
    Values,
)
from mpi_cluster.storage.opening import open_to_read

# The datasets of /run that every result has.
RUN_FIGURES = ("seconds", "cpu_seconds", "threads", "points", "halo", "bytes_sent", "peak_memory")
RUN_TEXTS = ("instruction_set", "stages", "notes", "warnings")

DatasetShapes: TypeAlias = dict[str, tuple[tuple[int, ...], np.dtype[Any]]]  # with types, by path


@dataclass(frozen=True)
class _Decoded:
    """A dataset of dates or text, whose slices are given as datetime64 or str."""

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


def dataset_shapes(path: Path) -> DatasetShapes:
    with _opening(path) as file:
        names: list[str] = []
        file.visit(names.append)
        stored = ((name, file[name]) for name in names)
        return {name: (it.shape, it.dtype) for name, it in stored if isinstance(it, h5py.Dataset)}


def read_rows(path: Path, name: str, start: int, stop: int) -> Array:
    """Some rows of one dataset of numbers."""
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


def _result(path: Path, file: h5py.File, column: Callable[[Any], Values]) -> Result[Values]:
    def optional(name: str) -> Values | None:
        return column(file[name]) if name in file else None

    def columns(group: str) -> dict[str, Values]:
        datasets = file[group].items()
        return {name: column(_Decoded(it) if _is_coded(it) else it) for name, it in datasets}

    def members(group: str) -> Members[Values] | None:
        return Members(**columns(group)) if group in file else None

    condensed = "condensed_tree" in file
    zones = {
        name: zone for name, it in file["clusters"].items() if (zone := it.attrs.get(TIME_ZONE))
    }
    hierarchy = {name: each[()] for name, each in file.get("hierarchy", {}).items()}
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
        time_zone=zones.get("first_time"),
        zones=zones,
        sweep=_sweep(file["sweep"], config["method"], column) if file.get("sweep") else None,
        attached={
            name: Attached(column(it["labels"]), members(f"{it.name}/members"))
            for name, it in file.get("attached", {}).items()
        },
        left_out={cause: int(about["left_out"][place]) for place, cause in enumerate(causes)},
        found=columns("method"),
        automatic=_texts(file["run/automatic"]),
        hierarchy=StoredHierarchy(**hierarchy) if hierarchy else None,
        run=_run(file["run"]),
        version=file.attrs["version"],
        config=config,
        column_names=_texts(about["column_names"]),
        fingerprint=about.attrs["fingerprint"],
    )


def _sweep(
    group: h5py.Group, method: dict[str, Any], column: Callable[[Any], Values]
) -> Sweep[Values]:
    values = {name: each[()] for name, each in group.items() if name != "labels"}
    counts = [values.pop(name) for name in ("clusters", "noise", "largest")]
    key = next(name for name in method if name in values and isinstance(method[name], list))
    return Sweep(key, {key: values[key]} | values, column(group["labels"]), *counts)


def _run(group: h5py.Group) -> Run:
    texts: dict[str, Any] = {name: _texts(group[name]) for name in RUN_TEXTS}
    figures = {name: group[name][()] for name in RUN_FIGURES}
    layout = {name: group[name][()] for name in set(group) - {*texts, *figures, "automatic"}}
    return Run(int(group.attrs["ranks"]), group.attrs["io"], layout=layout, **texts, **figures)


def _texts(dataset: h5py.Dataset) -> list[str]:
    return list(dataset.asstr()[()])
