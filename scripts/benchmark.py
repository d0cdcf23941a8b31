"""Times mpi-cluster beside its peers, checks the labels that it times, and prints Markdown tables.

python scripts/benchmark.py peers --data FOLDER
python scripts/benchmark.py --scale 0.1 --seed 7

The peers are scikit-learn and any of `dbscan`, `quitefastmst`, `fast_hdbscan` and `evoc` that is
installed.
FOLDER holds HDF5 files with a dataset `points` and the attributes `eps`, `min_samples` and,
optionally, `metric`.
"""

import argparse
import pkgutil
import sys
import tempfile
import warnings
from importlib import import_module
from pathlib import Path

import benchmarks
from benchmarks.harness import Bench, hardware
from benchmarks.rivals import RIVALS

import mpi_cluster
from mpi_cluster.errors import ClusteringWarning
from mpi_cluster.scaling.tables import markdown_table

SUITES = {
    name: suite
    for module in pkgutil.iter_modules(benchmarks.__path__)
    for name, suite in getattr(import_module(f"benchmarks.{module.name}"), "SUITES", {}).items()
}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)} (default all)")
    add("--data", type=Path, metavar="FOLDER", help="HDF5 sets to time beside the workloads")
    add("--scale", type=float, default=1, help="multiplies the size of every generated set")
    add("--seed", type=int, default=0)
    add("--repeats", type=int, default=5, help="the best of these counts (default 5)")
    add("--patience", type=float, default=60, help="seconds after which a peer is given up")
    add("--draws", type=int, default=40, help="inputs for the corners suite (default 40)")
    add("--limit", type=float, default=4, help="CPU seconds for each of its runs (default 4)")
    add("--without", choices=RIVALS, help="leave a peer out")
    add("--plot", type=Path, metavar="PNG", help="draw the peers suite")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"there is no suite {', '.join(unknown)}")

    warnings.simplefilter("ignore", ClusteringWarning)
    print(hardware())
    mpi_cluster.DBSCAN().fit([[0.0]])  # loads the libraries, off the clock
    with tempfile.TemporaryDirectory() as scratch:
        keys = {key: value for key, value in vars(options).items() if key != "suites"}
        bench = Bench(scratch=Path(scratch), **keys)
        for name in options.suites or SUITES:
            rows = []
            for row in SUITES[name](bench):
                print(*row.values(), sep="  ", file=sys.stderr)
                rows.append(row)
            if rows:
                rows = [dict.fromkeys(rows[0], "") | row for row in rows]
                print(f"\n## {name}\n\n{markdown_table(rows)}", flush=True)
    return int(bench.wrong)


if __name__ == "__main__":
    sys.exit(main())
