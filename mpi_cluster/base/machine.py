"""The cores and memory that this process may use, and its share of them among a node's ranks."""

import math
import os
import resource
import shutil
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
MOUNTS = Path("/proc/self/mountinfo")
M_ARENA_MAX = -8  # of glibc's malloc.h


@dataclass(frozen=True)
class Limit:
    """An amount that all processes of one control group on one host share."""

    amount: float
    group: str = ""

    @property
    def counts_cache(self) -> bool:
        """Whether it is a control group's memory, which includes the files that it has written."""
        return self.group.startswith(str(CGROUP_ROOT))


@dataclass(frozen=True)
class Seat:
    """Where one rank runs."""

    host: str
    cores: frozenset[int]
    quota: Limit | None  # cores' worth of CPU time
    memory: Limit  # bytes

    @classmethod
    def here(cls) -> "Seat":
        return cls(os.uname().nodename, allowed_cores(), _cpu_quota(), _memory_limit())


def allowed_cores() -> frozenset[int]:
    if hasattr(os, "sched_getaffinity"):
        return frozenset(os.sched_getaffinity(0))
    return frozenset(range(os.cpu_count() or 1))


def usable_cores() -> int:
    """How many threads can run at once, for a process with no other ranks beside it."""
    seat = Seat.here()
    return core_share(seat, [seat])


def core_share(seat: Seat, seats: list[Seat]) -> int:
    """The cores that fall to one of `seats`, when each is split among the ranks that may use it."""
    neighbours = [other for other in seats if other.host == seat.host]
    users = Counter(core for other in neighbours for core in other.cores)
    share = int(sum(1 / users[core] for core in seat.cores) + 1e-6)  # thirds add up short
    if seat.quota is not None:
        sharers = sum(other.quota == seat.quota for other in neighbours)
        share = min(share, int(seat.quota.amount / sharers))
    return max(share, 1)


def memory_share(seat: Seat, seats: list[Seat]) -> int:
    """The bytes that fall to one of `seats`."""
    sharers = sum((other.host, other.memory) == (seat.host, seat.memory) for other in seats)
    return int(seat.memory.amount / sharers)


def peak_memory() -> int:
    """The most bytes that this process has had resident."""
    # On Linux, getrusage starts from the size of whichever process launched this one.
    status = _words(Path("/proc/self/status"))
    if "VmHWM:" in status:
        return int(status[status.index("VmHWM:") + 1]) * 1024
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def address_limit() -> int | None:
    """The bytes of addresses that `ulimit -v` allows this process."""
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return None if limit == resource.RLIM_INFINITY else limit


def process_limit() -> int | None:
    """The least that `ulimit` allows this process: of addresses, of data or of resident memory."""
    kinds = resource.RLIMIT_AS, resource.RLIMIT_DATA, resource.RLIMIT_RSS
    limits = {resource.getrlimit(kind)[0] for kind in kinds} - {resource.RLIM_INFINITY}
    return min(limits, default=None)


def untouched_addresses() -> int:
    """The bytes that this process has mapped but not resident, such as most of its libraries."""
    pages = [*map(int, _words(Path("/proc/self/statm"))), 0, 0]
    return (pages[0] - pages[1]) * resource.getpagesize()


def spare_addresses() -> None:
    """Under `ulimit -v`, keep allocators from reserving addresses that they may never use.

    glibc takes 64 MB for each thread, and Arrow's own allocator a gigabyte at once.
    """
    if address_limit() is not None:
        import ctypes

        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        with suppress(AttributeError):
            ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)


def free_disk(folder: Path) -> float:
    disk = shutil.disk_usage(folder)
    return disk.free if disk.total else math.inf  # some mounts report no size


def file_system_of(folder: Path) -> str | None:
    """Its type, such as ext4, where Linux tells."""
    device = folder.stat().st_dev
    for line in _text(MOUNTS).splitlines():
        if line.split()[2] == f"{os.major(device)}:{os.minor(device)}":
            return line.partition(" - ")[2].split()[0]
    return None


def number_in(variable: str) -> int | None:
    """The whole number that an environment variable holds, or that its list begins with."""
    text = os.environ.get(variable, "").partition(",")[0].strip()
    return int(text) if text.isdecimal() else None


def _cpu_quota() -> Limit | None:
    limits = []
    for group in _control_groups("cpu"):
        words = _words(group / "cpu.max") or [
            *_words(group / "cpu.cfs_quota_us"),
            *_words(group / "cpu.cfs_period_us"),
        ]
        if len(words) == 2 and words[0].isdecimal():  # else "max" or -1
            limits.append(Limit(int(words[0]) / int(words[1]), str(group)))
    return min(limits, key=lambda limit: limit.amount, default=None)


def _memory_limit() -> Limit:
    limits = [Limit(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))]
    for group in _control_groups("memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            if (words := _words(group / name)) and words[0].isdecimal():
                limits.append(Limit(int(words[0]), str(group)))
    # SLURM may enforce its grant by watching the job, with no control group. 0 stands for all.
    per_cpu = (number_in("SLURM_MEM_PER_CPU") or 0) * (number_in("SLURM_CPUS_ON_NODE") or 0)
    if mebibytes := number_in("SLURM_MEM_PER_NODE") or per_cpu:
        limits.append(Limit(mebibytes << 20, "SLURM"))
    return min(limits, key=lambda limit: limit.amount)


def _control_groups(controller: str) -> list[Path]:
    """The folders of this process's control group and of those above it, outermost first."""
    folders = []
    for line in _text(CGROUP_MEMBERSHIP).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # version 2, or version 1
            group = Path(name.lstrip("/"))
            folders += [CGROUP_ROOT / controllers / each for each in (*group.parents[::-1], group)]
    return folders


def _words(path: Path) -> list[str]:
    return _text(path).split()


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
