"""The options of `run` and `predict`, and their help. Each option stands for a config's key."""

import argparse
from typing import Any

from mpi_cluster.base.command_line import CommandParser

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
    name: dbscan            # or auto, hdbscan, peaks, snn, fof, af-dbscan, curd,
                            # grid-gradient, grid-density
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
FITTED_ON = "--fitted-on"
PREDICT_OUTPUTS = (
    *("labelled", "label_column", "table", "statistics", "average_by"),
    *("path", "members", "shape", "outlines", "report", "explorer", "overwrite"),
)
NOT_FOR_PREDICT = (
    *("method.", "hierarchy", "parallel.breakpoints"),
    *("input.scale", "input.weights", "input.height"),
)


def _option(key: str, metavar: str | None, meaning: str, **how: Any) -> dict[str, Any]:
    return {"dest": key, "metavar": metavar, "help": meaning, **how}


OPTIONS = {
    "--table": _option(
        "output.table", "FILE", "a row for each cluster, as .csv, .parquet or .geojson"
    ),
    "--report": _option("output.report", "FILE.html", "a page with pictures"),
    "--explorer": _option("output.explorer", "FILE.html", "a page to zoom and hover"),
    "--overwrite": _option(
        "output.overwrite", None, "replace outputs that exist", action="store_const", const=True
    ),
    "--columns": _option(
        "input.columns", "NAME", "the coordinates, if their names leave a doubt", nargs="+"
    ),
    "--where": _option(
        "input.where", "CONDITION", "as 'z > 1.5'; may be repeated", action="append"
    ),
    "--method": _option(
        "method.name", "NAME", "auto (default), dbscan (default with --eps), or one below"
    ),
    "--eps": _option(
        "method.eps",
        "DISTANCE",
        "the greatest distance between neighbours, or several to compare (default: auto)",
    ),
    "--linking": _option(
        "method.linking", "B", "fof: the longest link in mean spacings, or several (default: 0.2)"
    ),
    "--group": _option("input.group", "NAME", "a column, or `file`: no cluster spans two groups"),
    "--height": _option(
        "input.height", "NAME", "for peaks: a column to climb in place of the density"
    ),
    "--time": _option(
        "input.time",
        "NAME",
        "a column of dates or numbers; or two, of days and of times of day",
        action="append",
    ),
    "--time-eps": _option(
        "method.time_eps", "TIME", "the greatest time between neighbours, as 30min for dates"
    ),
    "--min-duration": _option(
        "method.min_duration", "TIME", "in place of --min-samples: the shortest stay, such as 10min"
    ),
    "--min-samples": _option(
        "method.min_samples", "N", "neighbours that make a core point (default: auto)"
    ),
    "--metric": _option(
        "method.metric",
        "NAME",
        "euclidean, manhattan, chebyshev, cosine, haversine, or geographic for latitude and "
        "longitude in degrees with eps in metres (default: euclidean, or geographic for such "
        "columns, or with method auto, cosine for embeddings)",
    ),
    "--memory": _option(
        "parallel.memory", "SIZE", "the most to hold, as 8GB; the rest is kept on disk"
    ),
    "--scratch": _option("parallel.scratch", "FOLDER", "where the rest is kept"),
    "--dataset": _option("input.dataset", "NAME", "of an HDF5 file with several"),
    "--key": _option("input.key", "NAME", "the table to read, where a file has several"),
    "--decimal": _option("input.decimal", "MARK", "of a text table: '.' or ','"),
    "--encoding": _option("input.encoding", "NAME", "of a text table, if not UTF-8"),
    "--skip-lines": _option("input.skip_lines", "N", "of a text table, counting from 1", nargs="+"),
}


def job_parser(program: str, predicting: bool) -> CommandParser:
    texts = DESCRIPTION, USAGE, EPILOG
    if predicting:
        texts = PREDICT_DESCRIPTION, PREDICT_USAGE, PREDICT_EPILOG
    parser = CommandParser(program, *texts)
    add = parser.add_argument
    if predicting:
        add("result", metavar="RESULT.h5", help="an earlier job's output.path")
        moved = "that job's input, if it has moved; repeat it, or quote a glob, for several files"
        add(FITTED_ON, action="append", default=[], metavar="FILE", help=moved)
    add("words", nargs="+", metavar="INPUT", help="files, a quoted glob, or a YAML config")
    add(
        "-o",
        "--output",
        help="the input with a column `cluster`, in its own format or as .csv or .parquet; "
        "FOLDER/ for a file per input; or NAME.h5 for the result file",
    )
    for name, option in OPTIONS.items():
        # What predict refuses is hidden but still parsed, so that the plan can say why.
        if predicting and not predict_takes(option["dest"]):
            option = {**option, "help": argparse.SUPPRESS}
        add(name, **option)
    add("--check", action="store_true", help="check the job and print its plan; needs no MPI")
    add("--ranks", type=int, metavar="N", help="with --check: the number of ranks to plan for")
    add("-q", "--quiet", action="store_true", help="show no progress")
    return parser


def predict_takes(key: str) -> bool:
    if key.startswith("output."):
        return key.removeprefix("output.") in PREDICT_OUTPUTS
    return not key.startswith(NOT_FOR_PREDICT)
