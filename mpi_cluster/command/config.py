"""From a config file and its overrides to a `Config`, or to a message that names the fault."""

from collections.abc import Sequence
from dataclasses import replace
from os.path import expanduser
from pathlib import Path
from typing import Any, TypeVar

from mpi_cluster.base import yaml_text
from mpi_cluster.base.parameters import (
    BOOLEAN,
    NUMBER,
    Kind,
    build,
    declared,
    one_of,
    suggest,
)
from mpi_cluster.command.settings import (
    OUTPUT_FILES,
    SECTIONS,
    Config,
    OutputSettings,
    ParallelSettings,
)
from mpi_cluster.errors import UserError
from mpi_cluster.formats.settings import InputSettings
from mpi_cluster.methods import DEFAULT_METHOD, EPS_METHOD, METHODS, method_class
from mpi_cluster.methods.base import Method, MetricMethod

Section = TypeVar("Section")

MAX_BYTES = 1 << 24  # a larger file is data that was named as a config by mistake
# The shell has done their quoting already, so *, # and > in them mean nothing to YAML.
LITERAL_KEYS = (
    "input.path",
    "input.where",
    "input.decimal",
    "parallel.scratch",
    *(f"output.{k}" for k in OUTPUT_FILES),
)
# YAML 1.1's other booleans count only where a boolean is wanted: NO may be a column.
YES_OR_NO = {"yes": True, "on": True, "no": False, "off": False}


def load_config(path: str | Path | None, overrides: Sequence[str] = ()) -> Config:
    """Read a config file, if there is one, and apply KEY=VALUE overrides."""
    values = {} if path is None else _read(Path(path))
    given = _parse_overrides(overrides)
    for key, value in given.items():
        _assign(values, key, value)
    config = _build(values)
    config.require_destinations()

    def anchored(key: str, value: Any) -> Any:
        if path is None or key in given or key.partition(".")[0] in given:
            return _absolute(value, Path.cwd())
        return _absolute(value, Path(path).absolute().parent)

    files = {key: anchored(f"output.{key}", file) for key, file in config.output.files.items()}
    output = replace(config.output, **files)
    source = replace(config.input, path=anchored("input.path", config.input.path))
    scratch = anchored("parallel.scratch", config.parallel.scratch)
    parallel = replace(config.parallel, scratch=scratch)
    return replace(config, input=source, output=output, parallel=parallel)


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
            raise UserError(f"Unknown key {_visible(key)}. {advice}")
    parallel = _section(values, "parallel")
    if isinstance(cuts := parallel.get("breakpoints"), dict):  # JSON's keys are text
        axes = {int(axis) if str(axis).isdecimal() else axis: cuts[axis] for axis in cuts}
        parallel["breakpoints"] = (axes if len(axes) == len(cuts) else cuts) or None
    hierarchy = _as_meant("hierarchy", BOOLEAN, values.get("hierarchy", False))
    source = _settings(InputSettings, _section(values, "input"), "input")
    output = _settings(OutputSettings, _section(values, "output"), "output")
    method = _section(values, "method")
    return Config(
        input=source,
        output=output,
        method=_method({"name": _default_method(method, source, output)} | method),
        hierarchy=BOOLEAN.check("hierarchy", hierarchy),
        parallel=_settings(ParallelSettings, parallel, "parallel"),
        given=frozenset(f"{name}.{key}" for name in SECTIONS for key in _section(values, name)),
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


def _default_method(keys: dict[Any, Any], source: InputSettings, output: OutputSettings) -> str:
    """Times, core points, tracks within eps and any method's own keys all need an eps."""
    tracks_by_eps = output.tracks is True and isinstance(output.members, bool)
    needs_eps = source.time is not None or "core" in (output.columns or ()) or tracks_by_eps
    return EPS_METHOD if needs_eps or keys.keys() - declared(MetricMethod) else DEFAULT_METHOD


def _method(values: dict[Any, Any]) -> Method:
    name = one_of(*METHODS).check("method.name", values.pop("name"))
    chosen = method_class(name)
    for key in values:
        if key not in declared(chosen) and _methods_with(key):
            raise UserError(
                f"method.{key} is a key of {' and '.join(_methods_with(key))}, not of {name}. "
                f"Remove it, or replace the whole section: 'method={{name: {name}}}'."
            )
        if key not in declared(chosen) and not _home_of(key):
            advice = suggest(str(key), ["name", *declared(chosen)])
            raise UserError(f"Unknown key method.{_visible(key)}. {advice}")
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


def _visible(key: Any) -> str:
    """A key as it is, or with escapes where it has characters that cannot be seen."""
    return key if isinstance(key, str) and key.isprintable() else ascii(key)


def _absolute(path: Any, folder: Path) -> Any:
    if isinstance(path, list):
        return [_absolute(each, folder) for each in path]
    if path is not None and "\0" in path:
        raise UserError(f"The path {path!r} has a null character. Use / between folders.")
    # Unlike Path.expanduser, this leaves a name such as ~old.h5 alone.
    return path and str(folder / expanduser(path)) + "/" * path.endswith("/")  # noqa: PTH111
