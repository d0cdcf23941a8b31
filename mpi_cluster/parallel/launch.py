"""What the launcher that started this process says, read from the environment before MPI starts."""

import io
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path

# Each launcher's variables for the rank and the number of ranks. mpirun comes before srun, because
# inside a SLURM job its ranks inherit the variables of the step that started its daemons.
LAUNCHERS = (
    ("Open MPI's mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("The launcher", "PMI_RANK", "PMI_SIZE"),
    ("mpirun_rsh", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)
# Launchers that give only the rank: PMIx servers, Hydra over a port, and HPE Cray's two.
RANK_ONLY = ("PMIX_RANK", "PMI_ID", "PMI_RANK", "PALS_RANKID", "ALPS_APP_PE")
LAUNCHER_PROGRAMS = ("mpiexec", "mpirun", "orterun", "prterun")
GRACE_SECONDS = 2.0


@dataclass(frozen=True)
class Launch:
    launcher: str = "The launcher"
    rank: int = 0
    size: int | None = 1  # None where only MPI can tell

    @classmethod
    def detect(cls) -> "Launch":
        for launcher, rank, size in LAUNCHERS:
            if count := number_in(size):
                return cls(launcher, number_in(rank) or 0, count)
        for rank in RANK_ONLY:
            if rank in os.environ:
                return cls(rank=number_in(rank) or 0, size=None)
        return cls()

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


def number_in(variable: str) -> int | None:
    """The whole number that an environment variable holds, or that its list begins with."""
    text = os.environ.get(variable, "").partition(",")[0].strip()
    return int(text) if text.isdecimal() else None


def yield_when_crowded(cores: int) -> None:
    """Where ranks outnumber cores, make MPICH's waiting ranks sleep. Open MPI does so itself."""
    if (number_in("MPI_LOCALNRANKS") or 1) > cores:
        os.environ.setdefault("MPIR_CVAR_ENABLE_HEAVY_YIELD", "1")


def would_abort_at_start(build: str) -> bool:
    """Whether the launcher speaks only PMIx, to an MPICH that was built with no outside PMI."""
    only_pmix = "PMIX_NAMESPACE" in os.environ and "PMI_RANK" not in os.environ
    options = [line for line in build.splitlines() if line.startswith("MPICH configure")]
    return only_pmix and bool(options) and "--with-pmi" not in options[0]


def terminal_width() -> int | None:
    """The columns of the terminal that stderr reaches, directly or through mpirun's pipe."""
    if os.environ.get("TERM") == "dumb":
        return None
    with suppress(OSError):
        return os.get_terminal_size(2).columns or 80
    with suppress(OSError):
        parent = Path(f"/proc/{os.getppid()}")
        if _program(parent) == "hydra_pmi_proxy":
            grandparent = (parent / "stat").read_bytes().rpartition(b")")[2].split()[1]
            parent = Path(f"/proc/{int(grandparent)}")
        forwarded = Path("/proc/self/fd/2").is_fifo()
        if forwarded and _program(parent).startswith(LAUNCHER_PROGRAMS):
            shown_on = str((parent / "fd/2").readlink())
            return 80 if shown_on.startswith(("/dev/pts/", "/dev/tty")) else None
    return None


def _program(process: Path) -> str:
    return (process / "comm").read_text(errors="replace").strip()
