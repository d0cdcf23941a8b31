"""Fitting a job into its memory: as it is, or as many ranks that take turns in each process."""

import math
import os
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from mpi_cluster.base.arrays import Array
from mpi_cluster.base.machine import (
    Seat,
    address_limit,
    file_system_of,
    free_disk,
    memory_share,
    peak_memory,
    process_limit,
    untouched_addresses,
)
from mpi_cluster.base.wording import in_bytes
from mpi_cluster.command.footprint import Footprint
from mpi_cluster.command.plan import Plan, fewest_ranks
from mpi_cluster.errors import UserError

KEY, MACHINE, ULIMIT = "parallel.memory", "the machine", "ulimit"
# More turns stop helping: each pair of ranks trades a message, and each rank has fixed costs.
MOST_TURNS, LEAST_TURN_BYTES = 1024, 30_000_000
# Of the machine's memory, for turns. The rest is for the system's cache of the scratch file.
MACHINE_SHARE = 0.5
WORST_UNDERESTIMATE = 5  # a job may spill unless its estimated arrays fit so many more times
MEMORY_FILE_SYSTEMS = ("tmpfs", "ramfs", "devtmpfs", "hugetlbfs")
OTHER_FOLDER = "Set parallel.scratch to a folder of yours on a disk."


@dataclass(frozen=True, order=True)
class Allowance:
    """The memory that one process may hold, and what limits it."""

    amount: int
    cause: str
    sharers: int = 1  # the processes among which the limit is divided
    reserved: int = 0  # bytes of the limit that go to addresses which are mapped but never touched

    @classmethod
    def of(
        cls, plan: Plan, seat: Seat, seats: list[Seat], threads: int, unstarted: int = 0
    ) -> list["Allowance"]:
        """One for each limit. A job would have mapped `unstarted` bytes more than this process."""
        sharers, given = sum(it.host == seat.host for it in seats), plan.config.parallel.bytes
        allowances = [cls(memory_share(seat, seats), MACHINE, sharers)]
        if given is not None:
            allowances.append(cls(given // sharers, KEY, sharers))
        if (limit := process_limit()) is not None:
            reserved = untouched_addresses() + unstarted + Footprint(plan).late_addresses(threads)
            allowances.append(cls(limit - reserved, ULIMIT, 1, reserved))
        return allowances

    @property
    def share_for_turns(self) -> float:
        return MACHINE_SHARE if self.cause == MACHINE else 1

    @property
    def for_turns(self) -> int:
        return int(self.amount * self.share_for_turns)

    def limit_for(self, amount: float) -> float:
        """The limit under which a process would have `amount`."""
        return (amount + self.reserved) * self.sharers

    def text(self) -> str:
        return f"the {in_bytes(self.limit_for(self.amount))} that {self.cause} allows"


@dataclass(frozen=True)
class Budget:
    plan: Plan
    allowances: list[Allowance]
    turns: int = 1  # the ranks in each process
    spills: bool = False  # with one rank: whether arrays go to the scratch file if memory runs out

    @classmethod
    def within(cls, plan: Plan, allowances: list[Allowance]) -> "Budget":
        """The fewest turns that fit. Raises `UserError` if none do."""
        fewest = -(-fewest_ranks(plan.rows) // plan.ranks)
        whole = Footprint(plan).whole_memory
        if fewest == 1 and whole <= min(allowances).amount:
            return cls(plan, allowances)
        allowance, least = min(allowances, key=lambda each: each.for_turns), math.inf
        for turns in range(max(fewest, 2), max(fewest, MOST_TURNS) + 1):
            needs = Footprint(plan, turns)
            if needs.cautious_memory <= allowance.for_turns:
                return cls(plan, allowances, turns)
            least = min(least, needs.cautious_memory / allowance.share_for_turns)
            if needs.cautious_arrays < LEAST_TURN_BYTES:
                break
        raise UserError(_too_little(allowance, min(least, whole) if fewest == 1 else least))

    @property
    def allowance(self) -> Allowance:
        return min(self.allowances)

    @property
    def ceiling(self) -> int:
        """The most that a process is to have resident."""
        return (
            self.allowance.amount
            if self.turns == 1
            else min(it.for_turns for it in self.allowances)
        )

    @property
    def needs(self) -> Footprint:
        return Footprint(self.plan, self.turns)

    @property
    def scratch(self) -> Path:
        """The folder that is asked for or, where that is still to be made, the nearest above it."""
        config = self.plan.config
        folder = Path(config.parallel.scratch or next(iter(config.output.files.values())))
        return next(each for each in (folder, *folder.parents) if each.is_dir())

    @property
    def preferred_io(self) -> str:
        """Ranks that take turns in the only process all see its files."""
        alone = self.turns > 1 and self.plan.ranks == 1 and self.plan.config.parallel.io == "auto"
        return "all" if alone else self.plan.preferred_io

    @property
    def may_do_without_turns(self) -> bool:
        """Whether nobody has asked for them, and only an estimate says that they are needed."""
        asked = self.plan.config.parallel.scratch or any(
            it.cause != MACHINE for it in self.allowances
        )
        return not asked and Footprint(self.plan).least_memory <= self.allowance.amount

    @property
    def is_tight(self) -> bool:
        """Whether the job might pass its allowance, should the estimate be far out."""
        needs = Footprint(self.plan)
        return needs.safe_memory + WORST_UNDERESTIMATE * needs.array_memory > self.allowance.amount

    @property
    def can_spill(self) -> bool:
        """A mapped file takes as many addresses as the memory that it stands in for."""
        return address_limit() is None and self.scratch_obstacle() is None

    @property
    def for_the_report(self) -> "Budget":
        """One rank makes it, from a result whose tables may be long."""
        return replace(self, turns=1, spills=(self.turns > 1 or self.spills) and self.can_spill)

    def excess(self, peaks: Array) -> str | None:
        """What to tell the user if a process, this one included, has passed what they set."""
        peak = max(int(peaks.max()), peak_memory())
        if self.allowance.cause != KEY or peak <= self.allowance.amount:
            return None
        return (
            f"A process held up to {in_bytes(peak)}, over its {in_bytes(self.allowance.amount)} of "
            f"{KEY}. A lower setting cuts the job into smaller parts."
        )

    def text(self) -> str:
        whole = self.allowance.limit_for(Footprint(self.plan).whole_memory)
        return (
            f"The job may need {in_bytes(whole)} of memory, too much for {self.allowance.text()}. "
            f"So {self.turns:,} ranks take turns in each process and keep their arrays in "
            f"{self.scratch}, which is slower."
        )

    def scratch_obstacle(self) -> str | None:
        """Why ranks cannot take turns here."""
        if sys.platform != "linux":
            return "The job does not fit in memory, and only on Linux can it use a disk instead."
        if (kind := file_system_of(self.scratch)) in MEMORY_FILE_SYSTEMS:
            return (
                f"The job does not fit in {self.allowance.text()}, and {self.scratch} cannot take "
                f"the rest: it is a {kind}, which is memory too. {OTHER_FOLDER}"
            )
        if not os.access(self.scratch, os.W_OK | os.X_OK):
            return f"The scratch folder {self.scratch} is not writable. {OTHER_FOLDER}"
        return None

    def disk_shortage(self, sharers: int, certain: bool) -> str | None:
        """What to tell the user if the scratch files of so many processes may not fit."""
        needs, free = self.needs, free_disk(self.scratch)
        if free > sharers * (needs.least_scratch if certain else needs.likely_scratch):
            return None
        return (
            f"The job does not fit in {self.allowance.text()}, and needs about "
            f"{in_bytes(sharers * needs.likely_scratch)} of scratch space, but the disk of "
            f"{self.scratch} has {in_bytes(free)} free. Free some space, or set parallel.scratch "
            "to a folder on another disk."
        )


def _too_little(allowance: Allowance, least: float) -> str:
    megabytes = int(allowance.limit_for(least) / 1e6) + 1
    flags = "-v" if address_limit() else "-d and -m"
    cure = {
        KEY: f"Set {KEY} to at least {megabytes}MB",
        ULIMIT: f"Raise ulimit {flags} to at least {megabytes * 1000}, in kB",
        MACHINE: f"Use more nodes, or ask for at least {megabytes} MB of memory",
    }[allowance.cause]
    fewer = ", or start fewer ranks on each node" if allowance.sharers > 1 else ""
    return f"The job cannot run in {allowance.text()}, even in parts. {cure}{fewer}."
