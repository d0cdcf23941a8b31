"""The arguments of `mpi-cluster run`. Each option stands for an override."""

import argparse
import json
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from mpi_cluster.base.exits import MISTAKE
from mpi_cluster.base.parameters import listed
from mpi_cluster.base.version import VERSION

USAGE = """\
%(prog)s INPUT... -o OUTPUT [options] [KEY=VALUE ...]
       %(prog)s CONFIG.yaml [options] [KEY=VALUE ...]"""
DESCRIPTION = """\
Cluster the rows of CSV, Parquet, LAS, PLY, HDF5, FITS or .npy files, alone or under mpirun or srun.
Each row gets its cluster's number, -1 for noise, or -2 if it was left out."""
EPILOG = """\
examples:
  %(prog)s scan.laz -o labelled.laz --eps 0.5 --where 'classification != 2'
  %(prog)s visits.csv -o labelled.csv --table places.geojson --report places.html \\
      --columns latitude longitude --metric geographic --eps 150 input.missing=skip
  mpirun -n 8 %(prog)s config.yaml method.eps=0.5
  %(prog)s config.yaml --check --ranks 256

a config to start from (its paths are relative to it; an input and one output are required):
  input:
    path: points.h5         # a file, a list or a glob
    dataset: points         # if an HDF5 file has several
  output:
    path: out/result.h5
    table: out/clusters.csv
    report: out/report.html
    overwrite: false
  method:
    name: dbscan            # or hdbscan, peaks, snn, fof, af-dbscan, curd, grid-gradient,
                            # grid-density
    eps: auto               # or a distance
    min_samples: auto       # or a count

Any key can be set as KEY=VALUE, as in 'output.statistics={z: [mean, max]}'.
Progress and warnings go to stderr, and the summary to stdout. The exit status is 0 when
the outputs are written, 2 for a mistake in the job or the input, and any other for a failure.
Every key is described in docs/configuration.md."""
PREDICT_USAGE = "%(prog)s RESULT.h5 INPUT... -o OUTPUT [options] [KEY=VALUE ...]"
PREDICT_DESCRIPTION = """\
Give new rows the numbers of a stored result's clusters, alone or under mpirun or srun. The method,
columns, scale and groups are the result's. It holds no points, so its own input is read again."""
PREDICT_EPILOG = """\
examples:
  mpi-cluster run january.csv -o result.h5 --columns x y --eps 0.5
  %(prog)s result.h5 february.csv -o labelled.csv --table counts.csv
  %(prog)s result.h5 march.parquet -o labelled.parquet --fitted-on archive/january.csv"""
MOVED = "--fitted-on"
PREDICT_OUTPUTS = (
    *("labelled", "label_column", "table", "statistics", "average_by"),
    *("path", "members", "shape", "outlines", "report", "explorer", "overwrite"),
)
NOT_FOR_PREDICT = (
    *("method.", "hierarchy", "parallel.breakpoints"),
    *("input.scale", "input.weights", "input.height"),
)
CONFIG_SUFFIXES = (".yaml", ".yml", ".json")
INPUT_SECTION = re.compile(rb"""(?m)^(\xef\xbb\xbf|\xff\xfe|[{ ]*)["']?input["']?: *([{#\r]|$)""")
NUMBER = re.compile(r"-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?,?")
OVERRIDE = re.compile(r"\s*(hierarchy|input|output|method|parallel|\w+\.\w+)(\.\w+)*\s*=")
# By option: its key, and how argparse takes it. The method's values are YAML; the others, literal.
OPTIONS: dict[str, tuple[str, dict[str, object]]] = {
    "--table": (
        "output.table",
        {"metavar": "FILE", "help": "a row for each cluster, as .csv, .parquet or .geojson"},
    ),
    "--report": ("output.report", {"metavar": "FILE.html", "help": "a page with pictures"}),
    "--explorer": ("output.explorer", {"metavar": "FILE.html", "help": "a page to zoom and hover"}),
    "--overwrite": (
        "output.overwrite",
        {"action": "store_const", "const": True, "help": "replace outputs that exist"},
    ),
    "--columns": (
        "input.columns",
        {"nargs": "+", "metavar": "NAME", "help": "the coordinates, if their names leave a doubt"},
    ),
    "--where": (
        "input.where",
        {"action": "append", "metavar": "CONDITION", "help": "as 'z > 1.5'; may be repeated"},
    ),
    "--method": (
        "method.name",
        {"metavar": "NAME", "help": "auto (default), dbscan (default with --eps), or one below"},
    ),
    "--eps": (
        "method.eps",
        {"help": "the greatest distance between neighbours, or several to compare (default: auto)"},
    ),
    "--linking": (
        "method.linking",
        {
            "metavar": "B",
            "help": "fof: the longest link in mean spacings, or several (default: 0.2)",
        },
    ),
    "--group": (
        "input.group",
        {"metavar": "NAME", "help": "a column, or `file`: no cluster spans two groups"},
    ),
    "--height": (
        "input.height",
        {"metavar": "NAME", "help": "for peaks: a column to climb in place of the density"},
    ),
    "--time": (
        "input.time",
        {
            "action": "append",
            "metavar": "NAME",
            "help": "a column of dates or numbers; or two, of days and of times of day",
        },
    ),
    "--time-eps": (
        "method.time_eps",
        {"metavar": "TIME", "help": "the greatest time between neighbours, as 30min for dates"},
    ),
    "--min-duration": (
        "method.min_duration",
        {"metavar": "T", "help": "in place of --min-samples: the shortest stay, such as 10min"},
    ),
    "--min-samples": (
        "method.min_samples",
        {"metavar": "N", "help": "neighbours that make a core point (default: auto)"},
    ),
    "--metric": (
        "method.metric",
        {
            "metavar": "NAME",
            "help": "euclidean, manhattan, chebyshev, cosine, haversine, or geographic "
            "for latitude and longitude in degrees with eps in metres (default: euclidean, or "
            "geographic for such columns, or with method auto, cosine for embeddings)",
        },
    ),
    "--memory": (
        "parallel.memory",
        {"metavar": "SIZE", "help": "the most to hold, as 8GB; the rest is kept on disk"},
    ),
    "--scratch": ("parallel.scratch", {"metavar": "FOLDER", "help": "where the rest is kept"}),
    "--dataset": ("input.dataset", {"metavar": "NAME", "help": "of an HDF5 file with several"}),
    "--key": (
        "input.key",
        {"metavar": "NAME", "help": "the table to read, where a file has several"},
    ),
    "--decimal": ("input.decimal", {"metavar": "MARK", "help": "of a text table: '.' or ','"}),
    "--encoding": ("input.encoding", {"metavar": "NAME", "help": "of a text table, if not UTF-8"}),
    "--skip-lines": (
        "input.skip_lines",
        {"nargs": "+", "metavar": "N", "help": "of a text table, counting from 1"},
    ),
}


@dataclass(frozen=True)
class EarlierJob:
    """The one that `predict` follows."""

    result: str
    moved_to: list[str]  # its input, if that is no longer where it was


@dataclass(frozen=True)
class Arguments:
    typed: list[str]  # the rest also depends on which files this rank sees
    config: str | None
    overrides: list[str]
    check: bool
    ranks: int | None
    quiet: bool
    earlier: EarlierJob | None = None


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(MISTAKE, f"error: {message}. See {self.prog} --help.\n")


def parse_arguments(
    arguments: list[str] | None, program: str, predicting: bool = False
) -> Arguments:
    parser = _parser(program, predicting)
    typed = sys.argv[1:] if arguments is None else arguments
    options = vars(parser.parse_intermixed_args(_joined(typed)))
    if options["ranks"] is not None and not options["check"]:
        parser.error("--ranks goes with --check; to run on N ranks, use mpirun -n N")
    if options["ranks"] is not None and options["ranks"] < 1:
        parser.error("--ranks must be at least 1")
    (first, *rest), keys = options["words"], {}
    for key, _ in OPTIONS.values():
        value = options[key]
        if key in ("input.columns", "input.skip_lines") and value:  # these swallow what follows
            rest += filter(OVERRIDE.match, value)
            value = [index_or_name(each) for each in value if not OVERRIDE.match(each)]
        if key in ("input.group", "input.time") and value:
            names = list(map(index_or_name, listed(value)))
            value = names if names[1:] else names[0]
        if value is not None:
            keys[key] = value
    for word in rest:  # as messages and the manual write a key
        if word.endswith(":") and OVERRIDE.match(f"{word[:-1]}="):
            parser.error(f"on the command line, write {word[:-1]}=VALUE")
    if output := options["output"]:
        keys["output.path" if output.lower().endswith(".h5") else "output.labelled"] = output
    config: str | None = first
    if not _is_config(first):
        files = [word for word in rest if "=" not in word or Path(word).exists()]
        config, keys["input.path"] = None, [first, *files]
        rest = [word for word in rest if word not in files]
    overrides = [
        f"{key}={value if key.startswith('method.') else _literal(value)}"
        for key, value in keys.items()
    ]
    earlier = EarlierJob(options["result"], options["fitted_on"]) if predicting else None
    checking = options["check"], options["ranks"]
    return Arguments(typed, config, overrides + rest, *checking, options["quiet"], earlier)


def _joined(words: list[str]) -> list[str]:
    """With each option's values as one word. argparse would take an input after them for one."""
    joined: list[str] = []
    for word in words:
        option = joined[-2] if len(joined) > 1 and not os.path.lexists(word) else None
        if option in ("--eps", "--linking") and NUMBER.fullmatch(word):
            joined[-1] = f"[{joined[-1].strip('[],')}, {word.strip(',')}]"
        elif option in ("--time-eps", "--min-duration") and word.isalpha():
            joined[-1] += f" {word}"
        elif option == "--time" and not re.search(r"^-|[=*?/]", word):
            joined += [option, word]
        else:
            joined.append(word)
    return joined


def _parser(program: str, predicting: bool) -> Parser:
    texts = USAGE, DESCRIPTION, EPILOG
    if predicting:
        texts = PREDICT_USAGE, PREDICT_DESCRIPTION, PREDICT_EPILOG
    parser = Parser(program, *texts, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    if predicting:
        add("result", metavar="RESULT.h5", help="an earlier job's output.path")
        moved = "that job's input, if it has moved; repeat it, or quote a glob, for several files"
        add(MOVED, action="append", default=[], metavar="FILE", help=moved)
    add("words", nargs="+", metavar="INPUT", help="files, a quoted glob, or a YAML config")
    add(
        "-o",
        "--output",
        help="the input with a column `cluster`, in its own format or as .csv or .parquet; "
        "FOLDER/ for a file per input; or NAME.h5 for the result file",
    )
    for option, (key, settings) in OPTIONS.items():
        if predicting and not predict_takes(key):  # it is refused by its key, with the reason
            settings = settings | {"help": argparse.SUPPRESS}
        add(option, dest=key, **{"metavar": "DISTANCE", **settings})  # type: ignore[arg-type]
    add("--check", action="store_true", help="check the job and print its plan; needs no MPI")
    add("--ranks", type=int, metavar="N", help="with --check: the number of ranks to plan for")
    add("-q", "--quiet", action="store_true", help="show no progress")
    add("--version", action="version", version=f"mpi-cluster {VERSION}")
    return parser


def predict_takes(key: str) -> bool:
    if key.startswith("output."):
        return key.removeprefix("output.") in PREDICT_OUTPUTS
    return not key.startswith(NOT_FOR_PREDICT)


def _literal(value: object) -> str:
    """As YAML. A file's name may have bytes that are not UTF-8."""
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()


def index_or_name(word: str) -> int | str:
    return int(word) if re.fullmatch("0|[1-9][0-9]*", word) else word


def _is_config(path: str) -> bool:
    """By its name; or, since any name will do for a config, by having an `input` section."""
    file = Path(path)
    if file.suffix.lower() in CONFIG_SUFFIXES:
        return True
    try:
        if not file.is_file():
            return file.exists() and not file.is_dir()  # a pipe, as from <(...)
        with file.open("rb") as content:
            head = content.read(1 << 16).replace(b"\0", b"")
    except OSError:
        return False
    return bool(INPUT_SECTION.search(head))
