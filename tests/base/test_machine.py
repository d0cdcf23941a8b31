"""The sharing of cores, and signs of life."""

import os

import pytest

from mpi_cluster.base import machine, threads
from mpi_cluster.base.machine import Limit, Seat, core_share, memory_share
from mpi_cluster.command.progress import Bars, Lines
from mpi_cluster.command.resources import choose_threads
from mpi_cluster.parallel.launch import yield_when_crowded


def seat(cores, host="a", quota=None):
    return Seat(host, frozenset(cores), quota, Limit(120))


@pytest.mark.parametrize(
    ("seats", "shares"),
    [
        ([seat(range(12))] * 3, [4, 4, 4]),
        ([seat(range(2))] * 3, [1, 1, 1]),
        ([seat(range(4)), seat(range(4, 6))], [4, 2]),
        ([seat(range(8)), seat(range(8)), seat(range(8, 16))], [4, 4, 8]),
        ([seat(range(8)), seat(range(4))], [6, 2]),
        ([seat(range(8)), seat(range(8), "b")], [8, 8]),
        ([seat(range(64), quota=Limit(4.5, "job"))] * 2, [2, 2]),
        ([seat(range(64), quota=Limit(4, task)) for task in "xy"], [4, 4]),
    ],
)
def test_each_rank_s_share_of_the_cores(seats, shares):
    assert [core_share(each, seats) for each in seats] == shares


def test_memory_is_shared_within_a_host():
    seats = [seat([0]), seat([1]), seat([0], "b")]
    assert [memory_share(each, seats) for each in seats] == [60, 60, 120]


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/job/task\n",
            {
                "job/cpu.max": "250000 100000",
                "job/task/cpu.max": "max 100000",
                "job/memory.max": "5000",
                "job/task/memory.max": "max",
            },
        ),
        (
            "4:memory:/job\n3:cpu,cpuacct:/job\n",
            {
                "cpu,cpuacct/cpu.cfs_quota_us": "-1",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
                "cpu,cpuacct/job/cpu.cfs_quota_us": "250000",
                "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
                "memory/job/memory.limit_in_bytes": "5000",
            },
        ),
    ],
)
def test_control_groups_of_both_versions(tmp_path, monkeypatch, membership, files):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(machine, "CGROUP_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine, "allowed_cores", lambda: frozenset(range(16)))
    assert (machine.usable_cores(), Seat.here().memory.amount) == (2, 5000)


@pytest.mark.parametrize(
    ("setting", "environment", "limit", "expected"),
    [
        ("auto", {}, 8, 8),
        ("auto", {}, 2, 2),
        ("auto", {"OMP_NUM_THREADS": "3,2"}, 3, 3),
        ("auto", {"OMP_NUM_THREADS": "12"}, 12, 12),
        ("auto", {"OMP_NUM_THREADS": ""}, 8, 8),
        ("auto", {"SLURM_CPUS_PER_TASK": "2"}, 8, 2),
        (5, {"OMP_NUM_THREADS": "3"}, 3, 5),
    ],
)
def test_threads(monkeypatch, setting, environment, limit, expected):
    monkeypatch.setattr(os, "environ", environment)
    monkeypatch.setattr(threads, "openmp_limit", lambda: limit)
    assert choose_threads(setting, seat(range(8)), [seat(range(8))]) == expected


@pytest.mark.parametrize(("cores", "setting"), [(2, "1"), (8, None)])
def test_mpich_yields_only_when_crowded(monkeypatch, cores, setting):
    monkeypatch.setattr(os, "environ", {"MPI_LOCALNRANKS": "8"})
    yield_when_crowded(cores)
    assert os.environ.get("MPIR_CVAR_ENABLE_HEAVY_YIELD") == setting


def test_a_log_shows_signs_of_life_without_flooding(capsys):
    log = Lines()
    log.begin("link")
    for second in range(101):
        log.tick("link", second, second / 200)
    lines = [line[21:] for line in capsys.readouterr().err.splitlines()]
    assert [line.split()[1] for line in lines[1:]] == ["5", "10", "20", "40", "70", "100"]
    assert lines[-1] == "link: 100 s so far, 50% of this pass"


def test_a_bar_fills_and_fits_its_terminal(capsys):
    Bars(80).tick("link", 1.5, 0.5)
    assert f"[{'#' * 12}{' ' * 12}]" in capsys.readouterr().err
    Bars(20).tick("link", 1.5, 0.5)
    assert len(capsys.readouterr().err.removeprefix("\r\x1b[K")) == 19
