"""Runs the papers' experiments, and prints each paper's figure beside ours as Markdown tables."""

import argparse
import os
import warnings
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

from experiments import Row

from mpi_cluster.errors import ClusteringWarning

PAPERS = ("parallel_dbscan", "af_dbscan", "curd", "grid_gradient", "fcho")
VERDICTS = {True: "yes", False: "**no**", None: "not run"}


def table(rows: Iterable[Row]) -> str:
    lines = [("Experiment", "Paper", "Ours", "Reproduced", "Remark"), ("---",) * 5]
    lines += [(r.experiment, r.paper, r.ours, VERDICTS[r.reproduced], r.remark) for r in rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--papers", nargs="+", choices=PAPERS, default=PAPERS)
    parser.add_argument(
        "--data",
        type=Path,
        default=os.environ.get("MPI_CLUSTER_DATA") or None,
        help="the folder that holds labelled/, the third-party sets (default: $MPI_CLUSTER_DATA)",
    )
    arguments = parser.parse_args()
    if arguments.data and not (arguments.data / "labelled").is_dir():
        parser.error(f"{arguments.data} has no folder named labelled")
    warnings.simplefilter("ignore", ClusteringWarning)  # of the papers' own parameters
    for name in arguments.papers:
        paper = import_module(f"experiments.{name}")
        print(f"## {paper.PAPER}\n\n{table(paper.run(arguments.data))}\n", flush=True)


if __name__ == "__main__":
    main()
