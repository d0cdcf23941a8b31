"""Ending a failed job: every rank, within seconds, with one message and no draft left behind.

A rank that fails waits a moment for the others. If all come, rank 0 speaks and they leave in good
order. If not, the rest are busy or are waiting for this rank, so it speaks and aborts them.
Signals go to a thread of their own, since Python runs no handler while a rank waits inside MPI.
That thread may not call MPI, so it ends its own rank and leaves the others to the launcher.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import NoReturn

from mpi_cluster.base.exits import (
    FAILURE,
    MISTAKE,
    STOP_SIGNALS,
    Stopped,
    explain,
    heeded_signals,
    print_error,
)
from mpi_cluster.errors import UserError
from mpi_cluster.parallel.comm import World
from mpi_cluster.parallel.launch import Launch
from mpi_cluster.storage.drafts import cleared_by_another, remove_unfinished

# A user's mistake reaches every rank, so it is worth a longer wait than a fault.
MISTAKE_WAIT_SECONDS = 10.0
FAULT_WAIT_SECONDS = 1.0
SIGNAL_WAIT_SECONDS = 2.5  # once a rank has left, Open MPI takes two seconds to end the rest
# Ranks that fail together report one by one over this long, so that the first can abort the rest.
STAGGER_SECONDS = 2.0
FORWARDING_SECONDS = 0.1  # mpirun drops the output that it has not passed on when a rank aborts
MEMORY_CURE = "Use more nodes or fewer ranks on each; --check estimates the need."


class Ending:
    def __init__(self, launch: Launch) -> None:
        """From here on, a stop signal ends the job."""
        self.world: World | None = None
        self.launch, self.rank = launch, launch.rank
        self.clear_progress: Callable[[], None] = lambda: None
        self._last_word = threading.Lock()  # taken once and never released
        reading, writing = os.pipe()
        os.set_blocking(writing, False)
        signal.set_wakeup_fd(writing)
        for number in heeded_signals():
            signal.signal(number, lambda *_: None)
        threading.Thread(target=self._await_signal, args=[reading], daemon=True).start()

    def take_over(self, world: World | None) -> None:
        """Call once MPI has started, if it will."""
        if world is not None:
            self.world, self.rank = world, world.comm.rank
            for number in STOP_SIGNALS:  # UCX takes SIGHUP for its log, and MPICH SIGUSR1
                if (ours := signal.getsignal(number)) is not None:
                    signal.signal(number, ours)

    def fail(self, error: BaseException) -> int:
        """Tell of an exception on this rank. Returns the exit status, unless it has to abort."""
        message, status = self._explain(error)
        if self.world is None:
            self._last_word.acquire()
            self._report(message)
            return status
        wait = MISTAKE_WAIT_SECONDS if isinstance(error, UserError) else FAULT_WAIT_SECONDS
        everyone = self.world.meet(wait + self._stagger())
        if everyone is None:
            self._leave(f"Rank {self.rank} on {os.uname().nodename}: {message}")
            self.world.abort(status)
            os._exit(status)
        self._settle()
        if everyone.rank == 0:
            self._report(message)
        status = everyone.broadcast(status)
        self.close()
        return status

    def refuse(self, error: UserError) -> NoReturn:
        """Leave before MPI has joined the ranks."""
        self._settle()
        self._report(str(error))
        sys.exit(MISTAKE)

    def close(self) -> None:
        """End MPI in good order. Collective."""
        world, self.world = self.world, None
        if world is not None:
            world.close()

    def _settle(self) -> None:
        """Keep the status from the signal that the launcher sends when the first rank exits."""
        self._last_word.acquire()
        for number in heeded_signals():
            signal.signal(number, signal.SIG_IGN)

    def _await_signal(self, pipe: int) -> None:
        while (number := os.read(pipe, 1)[0]) not in heeded_signals():
            pass
        message, status = explain(Stopped(number))
        if self.rank != 0:
            # Rank 0 has most likely had the signal too.
            time.sleep(SIGNAL_WAIT_SECONDS + self._stagger())
            message = f"Rank {self.rank}: {message}"
        if self.world is not None and cleared_by_another():
            os._exit(status)  # another rank has said why, and the launcher is ending the rest
        self._leave(message)
        if self.world is not None:
            self.launch.end_all_ranks()
        os._exit(status)

    def _leave(self, message: str) -> None:
        """The last steps of a rank that ends without the others."""
        self._last_word.acquire()
        remove_unfinished()
        self._report(message)
        if self.world is not None:
            time.sleep(FORWARDING_SECONDS)

    def _stagger(self) -> float:
        return STAGGER_SECONDS * self.rank / self.world.comm.size if self.world else 0

    def _report(self, message: str) -> None:
        self.clear_progress()
        print_error(message)

    @staticmethod
    def _explain(error: BaseException) -> tuple[str, int]:
        message, status = explain(error)
        if isinstance(error, MemoryError):
            return f"{message.rstrip('.')}. {MEMORY_CURE}", FAILURE
        return message, status
