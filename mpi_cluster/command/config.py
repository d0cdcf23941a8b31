"""The config file and its overrides, checked and typed. docs/configuration.md describes them."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from os.path import expanduser
from pathlib import Path
from typing import Any, TypeVar

from mpi_cluster.base import yaml_text
from mpi_cluster.base.parameters import (
    AUTO,
    BOOLEAN,
    NULL,
    NUMBER,
    TEXT,
    Kind,
    build,
    declared,
    list_of,
    listed,
    number,
    one_of,
    parameter,
    suggest,
    whole,
)
from mpi_cluster.base.threads import MAX_THREADS
from mpi_cluster.errors import UserError
from mpi_cluster.methods import METHODS, method_class
from mpi_cluster.methods.base import Method
from mpi_cluster.storage.settings import COLUMN, InputSettings

Section = TypeVar("Section")

MAX_BYTES = 1 << 24
STATISTICS = ("sum", "mean", "std", "min", "max")
DEFAULT_METHOD = "dbscan"
OUTPUT_FILES = ("path", "labelled", "table", "report")
# The shell has done their quoting already, so *, # and > in them mean nothing to YAML.
LITERAL_KEYS = (
    "input.path",
    "input.where",
    "input.decimal",
    *(f"output.{k}" for k in OUTPUT_FILES),
)
# A stored config spells these out. It has the others only where they are set, so that the first
# release still reads the results of jobs that it could have done.
ALWAYS_STORED = {
    "path",
    "dataset",
    "columns",
    "transpose",
    "scale",
    "weights",
    "overwrite",
    "report",
}
# YAML 1.1's other booleans count only where a boolean is wanted: NO may be a column.
YES_OR_NO = {"yes": True, "on": True, "no": False, "off": False}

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
    labelled: str | None = parameter(
        TEXT | NULL,
        "The input with a column of labels: in its own format, as .csv or .parquet, or as a "
        "folder, ending in /, with a file for each input.",
        None,
    )
    label_column: str = parameter(LABEL_NAME, "The name of that column.", "cluster")
    table: str | None = parameter(
        TEXT | NULL, "A row for each cluster, as .csv, .parquet or .geojson.", None
    )
    statistics: dict[int | str, list[str]] | None = parameter(
        STATISTICS_BY_COLUMN | NULL, "More columns for the table, the result and the report.", None
    )
    average_by: int | str | None = parameter(
        COLUMN | NULL, "The column that weights each mean and std.", None
    )
    members: bool | int | str = parameter(
        BOOLEAN | COLUMN,
        "List each cluster's members in the result, by this column or, with true, by row.",
        False,
    )

    def __post_init__(self) -> None:
        if not (self.path or self.labelled or self.table):
            raise UserError(
                "The job has no output: output.path is missing, and so are output.labelled and "
                "output.table. Set one, or pass -o FILE or --table FILE."
            )
        if self.members is not False and not self.path:
            raise UserError("output.members go into the result file. Set output.path too.")
        if self.statistics and not (self.path or self.table or self.report):
            raise UserError("output.statistics go into the table. Set output.table too.")

    @property
    def labelled_is_folder(self) -> bool:
        return bool(self.labelled and (self.labelled.endswith("/") or Path(self.labelled).is_dir()))

    @property
    def files(self) -> dict[str, str]:
        """By key."""
        return {key: getattr(self, key) for key in OUTPUT_FILES if getattr(self, key)}


@dataclass(frozen=True)
class ParallelSettings:
    io: str = parameter(
        one_of("auto", "root", "all"),
        "Who reads and writes: rank 0 for every rank, or each rank for itself.",
        "auto",
    )
    threads: int | str = parameter(AUTO | THREADS, "Threads in each rank.", "auto")
    breakpoints: dict[int, list[float]] | None = parameter(
        BREAKPOINTS | NULL,
        "The cuts of the DBSCAN methods, fof, hdbscan and curd, in input units, in place of the "
        "automatic ones. Blocks may outnumber ranks.",
        None,
    )


@dataclass(frozen=True)
class Config:
    """Paths are absolute."""

    input: InputSettings
    output: OutputSettings
    method: Method
    hierarchy: bool = parameter(BOOLEAN, "Build the FCHO tree over the clusters found.", False)
    parallel: ParallelSettings = field(default_factory=ParallelSettings)

    def method_values(self) -> dict[str, Any]:
        values = {key: getattr(self.method, key) for key in declared(self.method)}
        return {"name": self.method.name, **values}

    def to_yaml(self) -> str:
        values = {**asdict(self), "method": self.method_values()}
        for name in ("input", "output"):
            for key, declaration in declared(SECTIONS[name]).items():
                if key not in ALWAYS_STORED and repr(values[name][key]) == repr(
                    declaration.default
                ):
                    del values[name][key]
        return yaml_text.dump(values)


SECTIONS = {
    "input": InputSettings,
    "output": OutputSettings,
    "method": Method,
    "parallel": ParallelSettings,
}


def load_config(path: str | Path | None, overrides: Sequence[str] = ()) -> Config:
    """Read a config file, if there is one, and apply KEY=VALUE overrides."""
    values = {} if path is None else _read(Path(path))
    given = _parse_overrides(overrides)
    for key, value in given.items():
        _assign(values, key, value)
    config = _build(values)

    def anchored(key: str, value: Any) -> Any:
        if path is None or key in given or key.partition(".")[0] in given:
            return _absolute(value, Path.cwd())
        return _absolute(value, Path(path).absolute().parent)

    files = {key: anchored(f"output.{key}", file) for key, file in config.output.files.items()}
    output = replace(config.output, **files)
    source = replace(config.input, path=anchored("input.path", config.input.path))
    return replace(config, input=source, output=output)


def _read(path: Path) -> dict[Any, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(
            f"Cannot read the config {path}: {error.strerror}. Check its path."
        ) from None
    if len(content) > MAX_BYTES:
        raise UserError(f"{path} is too large to be a config. Name a YAML file.")
    values = yaml_text.parse(content, str(path))
    if not isinstance(values, dict | None):
        raise UserError(f"{path} is not a config. It should have sections input: and output:.")
    return values or {}


def _parse_overrides(overrides: Sequence[str]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for override in overrides:
        key, equals, text = (part.strip() for part in override.partition("="))
        if not equals or not all(key.split(".")):
            raise UserError(f"The argument {override!r} is not KEY=VALUE, as in method.eps=0.5.")
        if key in given:
            raise UserError(f"The override {key} is repeated. Keep only one.")
        literal = key in LITERAL_KEYS and text not in ("", "null") and text[0] not in "[\"'"
        given[key] = text if literal else yaml_text.parse(text, f"The override {override}")
    return given


def _assign(values: dict[Any, Any], key: str, value: Any) -> None:
    *sections, last = (int(part) if part.isdecimal() else part for part in key.split("."))
    for name in sections:
        if values.get(name) is None:
            values[name] = {}
        values = values[name]
        if not isinstance(values, dict):
            raise UserError(f"Cannot set {key}, because {name} is not a section. Set it whole.")
    values[last] = value


def _build(values: dict[Any, Any]) -> Config:
    names = [*SECTIONS, "hierarchy"]
    for key in values:
        if key not in names:
            advice = _home_of(key) or suggest(str(key), names)
            raise UserError(f"Unknown key {_shown(key)}. {advice}")
    parallel = _section(values, "parallel")
    if isinstance(cuts := parallel.get("breakpoints"), dict):  # JSON's keys are text
        axes = {int(axis) if str(axis).isdecimal() else axis: cuts[axis] for axis in cuts}
        parallel["breakpoints"] = (axes if len(axes) == len(cuts) else cuts) or None
    hierarchy = _as_meant("hierarchy", BOOLEAN, values.get("hierarchy", False))
    return Config(
        input=_settings(InputSettings, _section(values, "input"), "input"),
        output=_settings(OutputSettings, _section(values, "output"), "output"),
        method=_method(_section(values, "method")),
        hierarchy=BOOLEAN.check("hierarchy", hierarchy),
        parallel=_settings(ParallelSettings, parallel, "parallel"),
    )


def _section(values: dict[Any, Any], name: str) -> dict[Any, Any]:
    section = values.get(name)
    if not isinstance(section, dict | None):
        first = "name" if name == "method" else next(iter(declared(SECTIONS[name])))
        raise UserError(
            f"{name} must be a section of indented `key: value` lines, such as {name}.{first}, "
            f"not {section!r}."
        )
    return dict(section or {})


def _method(values: dict[Any, Any]) -> Method:
    name = one_of(*METHODS).check("method.name", values.pop("name", DEFAULT_METHOD))
    chosen = method_class(name)
    for key in values:
        if key not in declared(chosen) and _methods_with(key):
            raise UserError(
                f"method.{key} is a key of {' and '.join(_methods_with(key))}, not of {name}. "
                f"Remove it, or replace the whole section: 'method={{name: {name}}}'."
            )
        if key not in declared(chosen) and not _home_of(key):
            advice = suggest(str(key), ["name", *declared(chosen)])
            raise UserError(f"Unknown key method.{_shown(key)}. {advice}")
    return _settings(chosen, values, "method")


def _settings(cls: type[Section], values: dict[Any, Any], name: str) -> Section:
    known = declared(cls)
    for key, value in values.items():
        if key not in known and (home := _home_of(key)):
            raise UserError(f"Unknown key {name}.{key}. {home}")
        if key in known:
            values[key] = _as_meant(f"{name}.{key}", known[key].metadata["kind"], value)
    return build(cls, values, f"{name}.")


def _as_meant(key: str, kind: Kind, value: Any) -> Any:
    """Where a key cannot take a value as YAML read it, what else it can only have meant."""
    if kind.accepts(value):
        return value
    if value is None:
        raise UserError(f"{key} has no value. Give it {kind.description}.")
    if NUMBER.accepts(value) and kind.accepts(str(value)):  # 007 and 1.50 are no longer as typed
        raise UserError(f"{key} is text, so its number needs quotes.")
    if isinstance(value, str):
        meant = YES_OR_NO.get(value.lower(), yaml_text.unquoted(value))
        return meant if meant is not None and kind.accepts(meant) else value
    return value


def _methods_with(key: Any) -> list[str]:
    return [name for name in METHODS if key in declared(method_class(name))]


def _home_of(key: Any) -> str | None:
    """Where a key that is right but misplaced belongs."""
    if key in (*SECTIONS, "hierarchy"):
        return "It belongs at the top level, not indented."
    section, dot, last = str(key).partition(".")
    if dot and section in SECTIONS:
        return f"In a file, write {last} indented under {section}."
    homes = [name for name, cls in SECTIONS.items() if key in declared(cls)]
    if not homes and (key == "name" or _methods_with(key)):
        homes = ["method"]
    return f"Did you mean {' or '.join(f'{home}.{key}' for home in homes)}?" if homes else None


def _shown(key: Any) -> str:
    """A key as it is, or with escapes where it has characters that cannot be seen."""
    return key if isinstance(key, str) and key.isprintable() else ascii(key)


def _absolute(path: Any, folder: Path) -> Any:
    if isinstance(path, list):
        return [_absolute(each, folder) for each in path]
    if path is not None and "\0" in path:
        raise UserError(f"The path {path!r} has a null character. Use / between folders.")
    # Unlike Path.expanduser, this leaves a name such as ~old.h5 alone.
    return path and str(folder / expanduser(path)) + "/" * path.endswith("/")  # noqa: PTH111
