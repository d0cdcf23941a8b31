"""mpi-cluster scaling: speedup against ranks on this machine, or against nodes through SLURM."""

import argparse
import shlex
import time
from pathlib import Path

from mpi_cluster.base.command_line import CommandParser
from mpi_cluster.base.exits import FAILURE, exit_status
from mpi_cluster.base.streams import guard_streams
from mpi_cluster.scaling.campaign import run_campaign
from mpi_cluster.scaling.runners import LocalRunner, Runner, SlurmRunner
from mpi_cluster.scaling.trials import Campaign

DESCRIPTION = """\
Speedup against ranks on this machine, or against nodes through SLURM.

mpi-cluster scaling config.yaml --ranks 1 2 4
mpi-cluster scaling config.yaml --nodes 1 2 4 --tasks-per-node 64 --sbatch=--time=30"""


def positive(text: str) -> int:
    """A count, which may be written as 1e6."""
    value = float(text)
    if not (value >= 1 and value.is_integer()):
        raise ValueError(text)
    return int(value)


def _options(arguments: list[str] | None, program: str) -> argparse.Namespace:
    parser = CommandParser(program, DESCRIPTION)
    parser.add_argument("config", help="the job to time; its output section is not used")
    parser.add_argument("overrides", nargs="*", default=[], metavar="KEY=VALUE")
    where = parser.add_mutually_exclusive_group(required=True).add_argument
    where("--ranks", type=positive, nargs="+", metavar="N", help="rank counts to run here")
    where("--nodes", type=positive, nargs="+", metavar="N", help="node counts to submit")
    add = parser.add_argument
    add("--threads", type=positive, default=1, metavar="N", help="per rank (default 1)")
    add("--repeats", type=positive, default=3, metavar="N", help="of each run (default 3)")
    add("-o", "--output", type=Path, metavar="FOLDER", help="default out/scaling-DATE-TIME")
    add(
        "--mpirun",
        type=shlex.split,
        metavar="COMMAND",
        help="with --ranks: the launcher, without its -n",
    )
    add("--tasks-per-node", type=positive, metavar="N", help="with --nodes (default 1)")
    add(
        "--sbatch", type=shlex.split, metavar="OPTIONS", help='with --nodes: as --sbatch="-p short"'
    )
    add = parser.add_argument_group("studies beside strong scaling").add_argument
    add("--weak", action="store_true", help="grow the input with the count, by tiling it")
    add("--sizes", type=positive, nargs="+", default=[], metavar="N", help="numbers of points")
    add("--eps", type=float, nargs="+", default=[], metavar="EPS")
    add("--min-samples", type=positive, nargs="+", default=[], metavar="N")
    options = parser.parse_intermixed_args(arguments)
    if options.mpirun if options.nodes else options.sbatch or options.tasks_per_node:
        parser.error("--mpirun goes with --ranks; --sbatch and --tasks-per-node go with --nodes")
    return options


def main(arguments: list[str] | None = None, program: str = "mpi-cluster scaling") -> int:
    guard_streams()
    options = _options(arguments, program)
    campaign = Campaign(
        options.config,
        options.overrides,
        sorted(set(options.ranks or options.nodes)),
        options.threads,
        options.repeats,
        options.weak,
        {"points": options.sizes, "eps": options.eps, "min_samples": options.min_samples},
        options.output or Path("out", time.strftime("scaling-%Y%m%d-%H%M%S")),
    )
    sound = False

    def work() -> None:
        nonlocal sound
        runner: Runner = (
            SlurmRunner(options.tasks_per_node or 1, options.threads, options.sbatch or [])
            if options.nodes
            else LocalRunner(options.mpirun)
        )
        sound = run_campaign(campaign, runner)

    return exit_status(work) or (0 if sound else FAILURE)
