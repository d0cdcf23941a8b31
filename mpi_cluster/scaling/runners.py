"""Running trials: one after another on this machine, or all submitted to SLURM."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Generator
from pathlib import Path
from typing import Protocol, TextIO

from mpi_cluster.base.machine import usable_cores
from mpi_cluster.errors import UserError
from mpi_cluster.sbatch import BATCH_SCRIPT
from mpi_cluster.scaling.trials import Trial

LONGEST_PAUSE = 30  # seconds between questions to the scheduler
# SLURM accepts such jobs, and then keeps them waiting for ever.
HOPELESS = ("PartitionConfig", "PartitionNodeLimit", "PartitionTimeLimit", "BadConstraints")
# Open MPI 4 and 5 refuse more ranks than cores, and put all threads of a rank on one core.
OPEN_MPI_SETTINGS = {
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
}


class Runner(Protocol):
    unit: str  # what a trial's count counts
    cores: int | None  # that all ranks share, where that is known

    def run(self, trials: list[Trial]) -> Generator[Trial]:
        """Yield each trial as it ends, well or not. Closing the generator stops the rest."""


class LocalRunner:
    unit = "ranks"

    def __init__(self, mpirun: list[str] | None) -> None:
        self.cores: int | None = usable_cores()
        # The MPICH wheel's library is the one that loads, so its launcher must win over PATH's.
        beside = shutil.which("mpirun", path=Path(sys.executable).parent)
        self._mpirun = mpirun or [beside or "mpirun"]
        if not shutil.which(self._mpirun[0]):
            raise UserError(
                f"There is no {self._mpirun[0]}. Load an MPI module, run `pip install mpich`, or "
                "name the launcher with --mpirun."
            )

    def start(self, job: list[str], ranks: int, log: TextIO | int) -> subprocess.Popen[bytes]:
        command, environment = (
            [*self._mpirun, "-n", str(ranks), *job],
            OPEN_MPI_SETTINGS | dict(os.environ),
        )
        return subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment
        )

    def run(self, trials: list[Trial]) -> Generator[Trial]:
        for trial in trials:
            job = [sys.executable, "-m", "mpi_cluster.run", str(trial.file(".yaml")), "--quiet"]
            with (
                trial.file(".log").open("w") as log,
                self.start(job, trial.count, log) as process,
            ):
                try:
                    process.wait()
                finally:
                    process.terminate()  # if interrupted; a kill would leave the ranks running
            yield trial


class SlurmRunner:
    unit = "nodes"
    cores: int | None = None

    def __init__(self, tasks_per_node: int, threads: int, options: list[str]) -> None:
        if not shutil.which("sbatch"):
            raise UserError("There is no sbatch here. Use --ranks, or run this on a login node.")
        self._options = [
            "--exclusive",  # a neighbour would disturb the timing
            f"--ntasks-per-node={tasks_per_node}",
            f"--cpus-per-task={threads}",
            *options,
        ]

    def run(self, trials: list[Trial]) -> Generator[Trial]:
        waiting: dict[str, Trial] = {}
        try:
            for trial in trials:
                if job := self._submit(trial):
                    waiting[job] = trial
                else:
                    yield trial
            started = time.monotonic()
            while waiting:
                time.sleep(min(1 + (time.monotonic() - started) / 20, LONGEST_PAUSE))
                yield from map(waiting.pop, _ended(waiting))
        finally:
            if waiting:
                subprocess.run(["scancel", *waiting])

    def _submit(self, trial: Trial) -> str | None:
        """The job's id, or None with sbatch's refusal in the trial's log."""
        log = str(trial.file(".log")).replace("%", "%%")
        options = [*self._options, f"--nodes={trial.count}", f"--output={log}", "--parsable"]
        done = subprocess.run(
            ["sbatch", *options, BATCH_SCRIPT, trial.file(".yaml"), "--quiet"],
            capture_output=True,
            text=True,
            env={"MPI_CLUSTER_PYTHON": sys.executable, **os.environ},
        )
        if done.returncode != 0:
            trial.file(".log").write_text(done.stderr)
            return None
        return done.stdout.split()[-1].partition(";")[0]


def _ended(jobs: dict[str, Trial]) -> list[str]:
    """The jobs that have left the queue, or are taken out of it because they can never start."""
    command = ["squeue", "--all", "--noheader", "--format=%i %r", f"--user={os.getuid()}"]
    # SQUEUE_STATES and the like would hide jobs.
    plain = {key: value for key, value in os.environ.items() if not key.startswith("SQUEUE_")}
    queue = subprocess.run(command, capture_output=True, text=True, env=plain)
    if queue.returncode != 0:  # a busy scheduler; ask again
        return []
    reasons = dict(line.partition(" ")[::2] for line in queue.stdout.splitlines())
    for job, trial in jobs.items():
        if reasons.get(job) in HOPELESS:
            trial.file(".log").write_text(f"SLURM can never start it ({reasons.pop(job)}).\n")
            subprocess.run(["scancel", job])
    return [job for job in jobs if job not in reasons]
