"""What the launcher that started this process says, read from the environment before MPI starts.

Variables outlive the launcher that set them: an mpirun inside a SLURM step passes on the step's.
So the launcher that is the nearest ancestor is believed. Where none can be seen, several ranks
are believed before one, since MPI will check them and a wrong 1 would run the job many times.
"""

import io
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from mpi_cluster.base.machine import number_in
from mpi_cluster.parallel.processes import (
    HYDRA_PROXY,
    MPIRUN,
    ancestors,
    inherited_from,
    is_terminal,
)

GRACE_SECONDS = 2.0  # for the first rank to print an error that all have found
SCANCEL_SECONDS = 10.0  # a controller that has not answered by then is not waited for


@dataclass(frozen=True)
class Launcher:
    name: str
    rank: str  # the variables that it sets
    size: str | None = None
    programs: tuple[str, ...] = ()  # that start its ranks


OPEN_MPI = Launcher(
    "Open MPI's mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", (*MPIRUN, "orted", "prted")
)
PMI = Launcher("The launcher", "PMI_RANK", "PMI_SIZE", (*HYDRA_PROXY, "mpiexec.gforker"))
PMI_OVER_PORT = Launcher("The launcher", "PMI_ID", None, PMI.programs)
MVAPICH = Launcher("mpirun_rsh", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", ("mpispawn",))
PALS = Launcher("Cray's mpiexec", "PALS_RANKID", None, ("palsd",))
ALPS = Launcher("aprun", "ALPS_APP_PE", None, ("apinit",))
SRUN = Launcher("srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS")
PMIX = Launcher("The launcher", "PMIX_RANK", None, ("prted", "prte"))
MPIRUNS = (PMI_OVER_PORT, PMI, OPEN_MPI, MVAPICH, PALS, ALPS)


@dataclass(frozen=True)
class Launch:
    launcher: Launcher = PMI
    rank: int = 0
    size: int | None = 1  # None where only MPI can tell

    @classmethod
    def detect(cls) -> "Launch":
        """Also removes the variables of earlier launchers that MPI would take for this one's."""
        for program, process in ancestors():
            if program == "slurmstepd":
                break
            if program in PMI.programs:
                _forget_outer_launchers(process)
            for launcher in (*MPIRUNS, PMIX):
                if program.startswith(launcher.programs) and (claim := cls._claim(launcher)):
                    return claim
        if _in_shell_of_srun():
            return cls()
        srun = cls._claim(SRUN)
        if srun and _in_task_of_srun() and (srun.size != 1 or _task() == os.getpid()):
            return srun
        claims = list(filter(None, map(cls._claim, MPIRUNS)))
        several = next((claim for claim in claims if claim.size != 1), None)
        return several or next(iter(claims), None) or srun or cls._claim(PMIX) or cls()

    @classmethod
    def _claim(cls, launcher: Launcher) -> "Launch | None":
        rank, size = number_in(launcher.rank), number_in(launcher.size or "") or None
        if size is None and (rank is None or launcher is SRUN):  # a batch script has srun's rank
            return None
        return cls(launcher, rank or 0, size)

    def spare_network_hooks(self) -> None:
        """UCX takes 50 ms to hook the allocator for a network's sake, even on a single node."""
        if _ranks_on_node() == self.size:
            os.environ.setdefault("UCX_MEM_EVENTS", "no")

    def end_all_ranks(self) -> None:
        """Without MPI. An mpirun does it unasked when one rank fails, but srun lets them wait."""
        if self.launcher is SRUN and _in_task_of_srun():
            with suppress(KeyError, OSError, subprocess.TimeoutExpired):
                step = f"{os.environ['SLURM_JOB_ID']}.{os.environ['SLURM_STEP_ID']}"
                subprocess.run(["scancel", "--signal=KILL", step], timeout=SCANCEL_SECONDS)

    @contextmanager
    def one_voice(self) -> Iterator[None]:
        """For ranks that may exit with no MPI between them: only the first is heard."""
        if self.rank == 0:
            yield
            return
        try:
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                yield
        except SystemExit as leaving:
            if leaving.code:  # the launcher would kill the first rank, perhaps before it spoke
                time.sleep(GRACE_SECONDS)
            raise


def yield_when_crowded(cores: int) -> None:
    """Where ranks outnumber cores, make MPICH's waiting ranks sleep. Open MPI does so itself."""
    if (number_in("MPI_LOCALNRANKS") or 1) > cores:
        os.environ.setdefault("MPIR_CVAR_ENABLE_HEAVY_YIELD", "1")


@cache
def ranks_per_core() -> float:
    """On this node, at the least: however they are bound."""
    ranks = _ranks_on_node()
    return ranks / (os.cpu_count() or ranks)


def speaks_pmix(build: str) -> bool:
    """Whether a library can. An MPICH built with no outside PMI aborts at the sight of PMIx."""
    options = [line for line in build.splitlines() if line.startswith("MPICH configure")]
    return not options or "--with-pmi" in options[0]


def needs_pmix() -> bool:
    """Whether the launcher offers a PMIx server and nothing else."""
    serves = any(name.startswith("PMIX_SERVER_URI") for name in os.environ)
    return serves and "PMI_FD" not in os.environ and "PMI_PORT" not in os.environ


def forget(*prefixes: str) -> None:
    for name in [name for name in os.environ if name.startswith(prefixes)]:
        del os.environ[name]


def _ranks_on_node() -> int:
    return number_in("MPI_LOCALNRANKS") or number_in("OMPI_COMM_WORLD_LOCAL_SIZE") or 1


def _forget_outer_launchers(proxy: Path) -> None:
    """Hydra offers its ranks a descriptor or a port, and never PMIx."""
    if "PMI_PORT" in os.environ and not inherited_from(proxy, "PMI_PORT"):
        forget("PMIX_", "PMI_FD", "PMI_RANK", "PMI_SIZE")
    else:
        forget("PMIX_", "PMI_PORT", "PMI_ID")


def _task() -> int | None:
    """The process that srun started."""
    return number_in("SLURM_TASK_PID")


def _in_task_of_srun() -> bool:
    """Whether srun started this process, itself or through a script."""
    with suppress(OSError):
        return (task := _task()) is not None and os.getpgid(task) == os.getpgrp()
    return False


def _in_shell_of_srun() -> bool:
    """Whether this is a command typed in `srun --pty bash`, where no other task will join it."""
    if "SLURM_PTY_PORT" not in os.environ or number_in("SLURM_PROCID") or _in_task_of_srun():
        return False
    if "MPI_LOCALNRANKS" in os.environ or OPEN_MPI.rank in os.environ:
        return False  # an mpirun was typed, which a container hides
    # An srun typed in that shell passes the variable on, to tasks that have no terminal.
    keyboard = Path(f"/proc/{_task()}/fd/0")
    return not os.path.lexists(keyboard) or is_terminal(keyboard)
