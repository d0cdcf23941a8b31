"""mpi-cluster COMMAND ..., which is also python -m mpi_cluster COMMAND ..."""

import sys
from importlib import import_module

from mpi_cluster.base.exits import MISTAKE, print_error
from mpi_cluster.base.streams import guard_streams
from mpi_cluster.base.version import VERSION
from mpi_cluster.parallel.launch import Launch

COMMANDS = {  # each one's module, and what it does
    "run": ("run", "Cluster a file, alone or under mpirun or srun"),
    "predict": ("predict", "Label new rows with a stored result's clusters"),
    "report": ("report", "Draw a result as an HTML page or a picture"),
    "explore": ("explore", "Write a result as an interactive page"),
    "convert": ("convert", "Write a table or a point cloud as plain HDF5"),
    "scaling": ("scaling.command", "Measure a job's speedup against ranks or nodes"),
    "sbatch": ("sbatch", "Print the batch script for SLURM"),
}
HELP = """\
usage: mpi-cluster COMMAND ...

Exact, fast density clustering, from a laptop to a supercomputer.

commands:
{commands}

a first job, which adds a column `cluster` (-1 is noise) and writes a row for each cluster:
  mpi-cluster run points.csv -o labelled.csv --table clusters.csv --columns x y --eps 0.5

It reads CSV, Parquet, LAS, PLY, HDF5, FITS and .npy. Without --eps, it chooses a method and its
parameters. Add --report report.html for pictures, and put mpirun -n 8 in front to use 8 ranks.
`mpi-cluster COMMAND --help` has each command's options."""


def main(arguments: list[str] | None = None) -> int:
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or [""]
    if command in COMMANDS:
        module = import_module(f"mpi_cluster.{COMMANDS[command][0]}")
        return int(module.main(rest, f"mpi-cluster {command}"))
    guard_streams()
    with Launch.detect().one_voice():
        if command in ("-h", "--help"):
            lines = (f"  {name:<9}{does}" for name, (_, does) in COMMANDS.items())
            print(HELP.format(commands="\n".join(lines)))
        elif command == "--version":
            print(f"mpi-cluster {VERSION}")
        else:
            fault = f"There is no command {command}" if command else "Name a command"
            print_error(f"{fault}. Choose from {', '.join(COMMANDS)}; see mpi-cluster --help.")
            sys.exit(MISTAKE)
    return 0


if __name__ == "__main__":
    sys.exit(main())
