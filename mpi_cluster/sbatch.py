"""The batch script: mpi-cluster sbatch > run.sbatch"""

from pathlib import Path

from mpi_cluster.base.command_line import CommandParser
from mpi_cluster.base.streams import guard_streams

BATCH_SCRIPT = Path(__file__).resolve().parent / "scaling" / "run.sbatch"
DESCRIPTION = """\
Print the SLURM batch script of the main job. Save it with `mpi-cluster sbatch > run.sbatch`, and
submit it with `sbatch --nodes=4 --ntasks-per-node=64 run.sbatch config.yaml`."""


def main(arguments: list[str], program: str) -> int:
    guard_streams()
    CommandParser(program, DESCRIPTION).parse_args(arguments)
    print(BATCH_SCRIPT.read_text(), end="")
    return 0
