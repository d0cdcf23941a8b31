"""The main command, with a fault: python faulty.py FAULT RANK STAGE CONFIG [KEY=VALUE ...]

The fault strikes RANK (or "all") as STAGE begins. Stage "finish" is the moment when every row is
in the draft and rank 0 is about to complete it. Each rank leaves its process id in $FAULT_NOTES.
"""

import os
import resource
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

from mpi_cluster import run
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.parallel.comm import World
from mpi_cluster.parallel.launch import Launch
from mpi_cluster.storage import drafts

NOTES = Path(os.environ["FAULT_NOTES"])


def exception():
    raise RuntimeError("injected fault")


def lone_mistake():
    from mpi_cluster.command import faults
    from mpi_cluster.errors import UserError

    faults.MISTAKE_WAIT_SECONDS = 0.2
    raise UserError("A mistake that only one rank sees.")


def killed():
    os.kill(os.getpid(), signal.SIGKILL)


def stopped():
    os.kill(os.getpid(), signal.SIGTERM)
    pause()


def stopped_while_naming():
    """Stop every rank once the first output has its name, and give the signal time to act."""
    replace = Path.replace

    def replace_and_stop(draft, target):
        Path.replace = replace
        replace(draft, target)
        for note in NOTES.glob("pid.*"):
            os.kill(int(note.read_text()), signal.SIGTERM)
        time.sleep(0.3)

    Path.replace = replace_and_stop


def stop_and_wait(*_):
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(5)


def stopped_while_locking():
    """The lock exists, and the process that would remove it does not yet."""
    drafts._removed_if_killed = before(stop_and_wait, drafts._removed_if_killed)


def stopped_while_unlocking():
    """The lock exists, and the process that would remove it does no longer."""
    subprocess.Popen.wait = before(stop_and_wait, subprocess.Popen.wait)


def no_memory():
    """Cap the address space at its present size, so that the job's own allocations fail."""
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    size = pages * resource.getpagesize() + (4 << 20)
    resource.setrlimit(resource.RLIMIT_AS, (size, size))


def quota():
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))


def pause():
    """Hold still until the test says go, while the other ranks wait inside MPI."""
    (NOTES / "paused").touch()
    while not (NOTES / "go").exists():
        time.sleep(0.02)


def elsewhere():
    """Be on a node that has none of the input files."""
    from mpi_cluster.formats import files

    def missing(*_):
        raise FileNotFoundError(2, "No such file or directory")

    files.checksum = files.require_file = missing


def small_pieces():
    from mpi_cluster.parallel import comm, file_access

    comm.MESSAGE_LIMIT, file_access.PIECE_BYTES = 77, 100
    count_as_large()


def count_as_large():
    from mpi_cluster.command import plan

    plan.SMALL_INPUT_BYTES = 0


def large_and_elsewhere():
    count_as_large()
    if Launch.detect().rank == 1:
        elsewhere()


def note_other_threads(*_):
    if threading.current_thread() is not threading.main_thread():
        (NOTES / "MPI from a thread").touch()


def before(action, function):
    def wrapped(*arguments):
        action(*arguments)
        return function(*arguments)

    return wrapped


if __name__ == "__main__":
    fault, victim, stage, *arguments = sys.argv[1:]
    rank = Launch.detect().rank
    (NOTES / f"pid.{rank}").write_text(str(os.getpid()))
    strike = globals()[fault] if victim in ("all", str(rank)) else lambda: None
    RunLog.stage = before(lambda _, name: name == stage and strike(), RunLog.stage)
    for name in ("meet", "abort", "close"):
        setattr(World, name, before(note_other_threads, getattr(World, name)))
    if stage == "finish":
        from mpi_cluster.storage.writer import FileSkeleton

        FileSkeleton.save = before(lambda *_: strike(), FileSkeleton.save)
    sys.exit(run.main(arguments))
