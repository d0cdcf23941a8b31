"""The answer that heads the page, and the record of the job that ends it."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from mpi_cluster.base import yaml_text
from mpi_cluster.base.parameters import declared, listed
from mpi_cluster.base.wording import SWITCHED_OFF, counted, describe_left_out
from mpi_cluster.clusters.clarity import shown
from mpi_cluster.methods import method_class
from mpi_cluster.reporting.markup import (
    Html,
    fragment,
    percent,
    readable,
    section,
    shortened,
    table,
    tag,
    tiles,
)
from mpi_cluster.reporting.stored import Stored, drawn_value, in_metres
from mpi_cluster.storage.contents import ORIGIN

# These bound the page's size, whatever the result holds.
MOST_SENTENCES = 20
LONGEST_SENTENCE = 1_000
LONGEST_CONFIG = 10_000
UNLISTED = (*SWITCHED_OFF, ("metric", "euclidean"))
CLARITY = "clarity: how far to trust the clusters, from 0 to 1"


def headline(result: Stored) -> tuple[str, str]:
    found = counted(result.count, "cluster") if result.count else "No clusters"
    return found, f"in {counted(result.points, 'point')}"


def title(result: Stored) -> str:
    return f"{headline(result)[0]} · {shortened(Path(_files(result)[0]).name, 80)}"


def recipe(result: Stored) -> str:
    """The method, its parameters and the noise, in a line."""
    noise = f"{percent(result.noise, result.points)} noise"
    return shortened(f"{method_line(result)} · {noise}", 100)


def method_line(result: Stored, without: Collection[str] = ()) -> str:
    used = (pair for pair in _parameters(result).items() if pair[0] not in without)
    return " · ".join([result.method["name"], *(f"{key} {readable(it)}" for key, it in used)])


def header(result: Stored, warnings: list[str]) -> Html:
    found, among = headline(result)
    left_out, clarity = sum(result.left_out.values()), result.method.get("clarity")
    figures = [
        (percent(result.noise, result.points), f"noise, {counted(result.noise, 'point')}"),
        *([(f"{left_out:,}", "rows left out")] if left_out else []),
        *([(f"{len(result.groups.size):,}", "groups")] if result.groups else []),
        (result.method["name"], "method"),
        *(_parameter_tile(result, key) for key in _parameters(result)),
        *([(shown(clarity), CLARITY)] if clarity is not None else []),
    ]
    causes = [f"Left out: {describe_left_out(result.left_out)}."] if left_out else []
    notes = [tag("li", note) for note in _sentences(causes + result.run.notes)]
    cautions = _sentences([*warnings, *result.run.warnings])
    return fragment(
        [
            tag("header", tag("p", origin(result)), tag("h1", found, " ", tag("span", among))),
            tiles(figures),
            tag("ul", *notes) if notes else "",
            *(tag("p", text, class_="warning") for text in cautions),
        ]
    )


def record(result: Stored) -> Html:
    files, names = _files(result), result.column_names
    more = f" and {counted(len(files) - 1, 'more file')}" if len(files) > 1 else ""
    dataset, kept = result.config["input"].get("dataset"), result.config["output"].get("path")
    rows = [
        ("input", shortened(files[0], LONGEST_SENTENCE) + more),
        *([("dataset", readable(dataset))] if dataset else []),
        (counted(len(names), "column"), readable(names)),
        *([("result", shortened(str(result.path.absolute()), LONGEST_SENTENCE))] if kept else []),
        *((key, readable(value)) for key, value in result.method.items() if key != "name"),
    ]
    heading = "The config of this prediction" if ORIGIN in result.method else None
    config = tag(
        "details",
        tag("summary", heading or "The config that repeats these labels"),
        tag("pre", shortened(yaml_text.dump(result.config), LONGEST_CONFIG)),
    )
    footer = tag("footer", f"Clustered by mpi-cluster {result.version}.")
    return fragment([section("The job", table([], rows, "words"), config), footer])


def origin(result: Stored) -> str:
    files = _files(result)
    parts = [
        Path(files[0]).name + (f" and {len(files) - 1:,} more" if len(files) > 1 else ""),
        str(result.config["input"].get("dataset") or "/"),
        counted(len(result.column_names), "column"),
    ]
    return " · ".join(shortened(part, 100) for part in parts if part != "/")


def _files(result: Stored) -> list[str]:
    return listed(result.config["input"]["path"])


def _parameters(result: Stored) -> dict[str, Any]:
    """The method's keys that shaped the result."""
    keys = dict.fromkeys([*result.automatic, *result.config["method"]])
    known = (key for key in keys if key in result.method and key != "name")
    used = {key: drawn_value(result, key) for key in known}
    return {key: value for key, value in used.items() if (key, value) not in UNLISTED}


def _parameter_tile(result: Stored, key: str) -> tuple[str, str]:
    unit = " m" if in_metres(result, key) else ""
    method, source = method_class(result.method["name"]), "as set"
    if key in result.automatic:
        source = method.derived_keys.get(key, "chosen from the data")
    elif key in declared(method) and result.method[key] == declared(method)[key].default:
        source = "the default"
    timed = key in ("time_eps", "min_duration")
    if timed and not isinstance(result.method[key], str) and _has_dates(result):
        unit = " s"
    if ORIGIN in result.method:
        source = "as in the fit"
    if result.sweep and key in result.sweep.values and source == "as set":
        source = f"the first of {len(result.sweep.clusters):,}"
    return readable(drawn_value(result, key)) + unit, f"{key}, {source}"


def _has_dates(result: Stored) -> bool:
    times = result.clusters.first_time
    return times is not None and times[:0].dtype.kind == "M"


def _sentences(texts: list[str]) -> list[str]:
    return [shortened(text, LONGEST_SENTENCE) for text in texts[:MOST_SENTENCES]]
