"""The config's sections and their keys. docs/configuration.md is made from these declarations."""

import re
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from mpi_cluster.base import yaml_text
from mpi_cluster.base.parameters import (
    AUTO,
    BOOLEAN,
    NULL,
    NUMBER,
    POSITIVE,
    TEXT,
    Kind,
    declared,
    list_of,
    listed,
    number,
    one_of,
    parameter,
    whole,
)
from mpi_cluster.base.threads import MAX_THREADS
from mpi_cluster.base.wording import parse_size
from mpi_cluster.clusters.clustering import BY_ROW
from mpi_cluster.errors import UserError
from mpi_cluster.formats.settings import COLUMN, InputSettings
from mpi_cluster.methods.base import Method
from mpi_cluster.points.column_scales import Scale

STATISTICS = ("sum", "mean", "std", "min", "max", "mode", "at_peak")
LEVELS = "levels"
TABLE_KEYS = ("output.statistics", "output.shape", "output.tracks", "method.overdensity")
PAGES = ("report", "explorer")  # are drawn from the result, once the other outputs are safe
OUTPUT_FILES = ("path", "labelled", "table", "outlines", *PAGES)
# A stored config always has these keys, and the others only where they are set. The first release
# can then still read the results of jobs that it could have run.
ALWAYS_STORED = {
    "input": {"path", "dataset", "columns", "transpose", "scale", "weights"},
    "output": {"path", "overwrite", "report"},
    "parallel": {"io", "threads", "breakpoints"},
}

MEMORY_SIZE = Kind("a size with its unit, such as 8GB", lambda value: bool(parse_size(value)))
_THREADS = number(
    f"a whole number from 1 to {MAX_THREADS}", lambda n: n in range(1, MAX_THREADS + 1)
)
_CUTS = list_of(NUMBER, "a list of numbers")
THREADS = replace(_THREADS, plain=int)
BREAKPOINTS = Kind(
    "a list of cuts for each axis from 0, as in {0: [310.0], 1: [145.5]}",
    lambda value: (
        isinstance(value, dict)
        and all(whole(0).accepts(axis) and _CUTS.accepts(cuts) for axis, cuts in value.items())
    ),
    lambda value: {int(axis): sorted(set(_CUTS.plain(value[axis]))) for axis in sorted(value)},
)
_WANTED = one_of(*STATISTICS) | list_of(one_of(*STATISTICS), "")
STATISTICS_BY_COLUMN = Kind(
    f"some of {', '.join(STATISTICS)} for each column, as in {{z: [mean, max]}}",
    lambda value: (
        isinstance(value, dict)
        and all(COLUMN.accepts(name) and _WANTED.accepts(some) for name, some in value.items())
    ),
    lambda value: {name: list(dict.fromkeys(listed(some))) for name, some in value.items()},
)
_ADDED = one_of(*BY_ROW, LEVELS)
ADDED_COLUMNS = Kind(
    f"some of {', '.join([*BY_ROW, LEVELS])}",
    lambda value: value == [] or (_ADDED | list_of(_ADDED, "")).accepts(value),
    lambda value: list(dict.fromkeys(listed(value))) or None,
)
LABEL_NAME = Kind(
    "a name of up to 32 letters, digits and underscores",
    lambda value: isinstance(value, str) and bool(re.fullmatch(r"[A-Za-z]\w{0,31}", value, re.A)),
)


@dataclass(frozen=True)
class OutputSettings:
    path: str | None = parameter(TEXT | NULL, "The result file, in HDF5.", None)
    overwrite: bool = parameter(
        BOOLEAN, "Replace outputs that exist. An input is never replaced.", False
    )
    report: str | None = parameter(TEXT | NULL, "An HTML report to write as well.", None)
    explorer: str | None = parameter(TEXT | NULL, "An interactive HTML page to write too.", None)
    labelled: str | None = parameter(
        TEXT | NULL,
        "The input with a column of labels: in its own format, as .csv or .parquet, or as a "
        "folder, ending in /, with a file for each input.",
        None,
    )
    label_column: str = parameter(LABEL_NAME, "The name of that column.", "cluster")
    columns: list[str] | None = parameter(
        ADDED_COLUMNS | NULL, "More columns for the labelled file, where the method has them.", None
    )
    table: str | None = parameter(
        TEXT | NULL, "A row for each cluster, as .csv, .parquet or .geojson.", None
    )
    shape: bool = parameter(
        BOOLEAN, "Add each cluster's radius, peak, area, length, width and heading.", False
    )
    outlines: str | None = parameter(
        TEXT | NULL, "The table with each cluster's convex hull, as .parquet or .geojson.", None
    )
    tracks: bool | float = parameter(
        BOOLEAN | POSITIVE,
        "Follow clusters from each group to the next. Members are matched by the column in "
        "`members`, or else by position, within eps or this distance.",
        False,
    )
    statistics: dict[int | str, list[str]] | None = parameter(
        STATISTICS_BY_COLUMN | NULL, "Statistics of input columns, to add to the table.", None
    )
    average_by: int | str | None = parameter(
        COLUMN | NULL, "The column that weights each mean and std.", None
    )
    members: bool | int | str = parameter(
        BOOLEAN | COLUMN,
        "List each cluster's members in the result, by this column or, with true, by row.",
        False,
    )

    @property
    def labelled_is_folder(self) -> bool:
        return bool(self.labelled and (self.labelled.endswith("/") or Path(self.labelled).is_dir()))

    @property
    def files(self) -> dict[str, str]:
        """By key."""
        return {key: getattr(self, key) for key in OUTPUT_FILES if getattr(self, key)}

    @property
    def pages(self) -> dict[str, str]:
        return {key: path for key, path in self.files.items() if key in PAGES}


@dataclass(frozen=True)
class ParallelSettings:
    io: str = parameter(
        one_of("auto", "root", "all"),
        "Who reads and writes: rank 0 for every rank, or each rank for itself.",
        "auto",
    )
    threads: int | str = parameter(AUTO | THREADS, "Threads in each rank.", "auto")
    memory: str = parameter(
        AUTO | MEMORY_SIZE,
        "The most memory to use on one node; a larger job keeps the rest on disk. `auto` is what "
        "the machine, the control group, SLURM and `ulimit` allow.",
        "auto",
    )
    scratch: str | None = parameter(
        TEXT | NULL, "The folder for what does not fit in memory; by default, the output's.", None
    )
    breakpoints: dict[int, list[float]] | None = parameter(
        BREAKPOINTS | NULL,
        "Where to cut space into blocks, in input units, in place of the automatic cuts. Blocks "
        "may outnumber ranks.",
        None,
    )

    @property
    def bytes(self) -> int | None:
        """Of `memory`, unless that is auto."""
        return parse_size(self.memory)


@dataclass(frozen=True)
class Config:
    """Paths are absolute."""

    input: InputSettings
    output: OutputSettings
    method: Method
    hierarchy: bool = parameter(BOOLEAN, "Build the FCHO tree over the clusters found.", False)
    parallel: ParallelSettings = field(default_factory=ParallelSettings)
    given: frozenset[str] = frozenset()  # the keys that the user set, such as method.metric

    @property
    def scale(self) -> Scale:
        scale = self.input.scale
        return np.array(scale) if isinstance(scale, list) else scale

    def require_destinations(self) -> None:
        """Refuse a job that would make something and keep it nowhere."""
        output = self.output
        if not (output.path or output.labelled or output.table or output.outlines):
            raise UserError(
                "The job has no output: output.path is missing, and so are output.labelled and "
                "output.table. Set one, or pass -o FILE or --table FILE."
            )
        if output.columns and not output.labelled:
            raise UserError("output.columns go into the labelled file. Set output.labelled too.")
        followed = output.tracks and output.members is not True
        if output.members is not False and not (output.path or followed):
            raise UserError("output.members go into the result file. Set output.path too.")
        for key in TABLE_KEYS:
            if self.value(key) and output.files.keys() <= {"labelled"}:
                raise UserError(f"The columns of {key} go into the table. Set output.table too.")
        if self.hierarchy and not (output.path or output.report):
            raise UserError("The hierarchy goes into the result file. Set output.path too.")

    def value(self, key: str) -> Any:
        """Of a dotted key; None where the method has no such key."""
        section, _, name = key.partition(".")
        return getattr(getattr(self, section), name, None)

    def with_method(self, **keys: Any) -> "Config":
        return replace(self, method=replace(self.method, **keys))

    def to_yaml(self) -> str:
        values = {**asdict(self), "method": self.method.section}
        del values["given"]
        for name in ALWAYS_STORED:
            for key, declaration in declared(SECTIONS[name]).items():
                unset = repr(values[name][key]) == repr(declaration.default)  # column 0 == False
                if unset and key not in ALWAYS_STORED[name]:
                    del values[name][key]
        return yaml_text.dump(values)


SECTIONS = {
    "input": InputSettings,
    "output": OutputSettings,
    "method": Method,
    "parallel": ParallelSettings,
}
