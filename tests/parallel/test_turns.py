"""Ranks that take turns, within a process and across several; and their arrays in a file."""

from pathlib import Path

import numpy as np
import pytest
from commands import run_python

from mpi_cluster.base.machine import file_system_of
from mpi_cluster.parallel import meetings, scratch
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.route import Route
from mpi_cluster.parallel.scratch import scratch_arena
from mpi_cluster.parallel.turns import Deadlock, Turns


@pytest.fixture
def in_turns(comm, tmp_path, monkeypatch):
    """Runs work on 3 ranks in each process, with every array in the file, and short buffers."""
    monkeypatch.setattr(scratch, "LEAST_PAGED_BYTES", 1)
    monkeypatch.setattr(meetings, "BUFFER_BYTES", 4096)

    def run(work):
        with scratch_arena(comm, tmp_path, 0) as arena:
            return Turns(comm, 3, arena).run(work)

    return run


def rows_of(rank, count=1000):
    return np.random.default_rng(rank).integers(-99, 99, (count, 3))


def check_collectives(comm, names):
    """`names` has a number for each rank."""
    every, mine = np.array([rows_of(name) for name in names]), rows_of(names[comm.rank])
    assert np.array_equal(comm.sum(mine), every.sum(axis=0))
    assert np.array_equal(comm.min(mine / 2), every.min(axis=0) / 2)
    assert np.array_equal(comm.max(mine), every.max(axis=0))
    assert np.array_equal(comm.stack(mine), every)
    assert comm.allgather("x" * names[comm.rank]) == ["x" * name for name in names]
    assert comm.before(names[comm.rank]) == sum(names[: comm.rank])
    for root in range(comm.size):
        assert np.array_equal(comm.broadcast(mine, root), every[root])
    targets = np.abs(every[..., 0]) ** 2 % comm.size  # uneven, and some ranks get none
    route = Route(comm, targets[comm.rank])
    arrived = route.forward(mine)
    assert np.array_equal(arrived, every[targets == comm.rank])
    assert np.array_equal(route.back(-arrived), -mine)
    for step in range(comm.size):
        received = np.empty_like(mine)
        comm.exchange(
            {(comm.rank + step) % comm.size: mine}, {(comm.rank - step) % comm.size: received}
        )
        assert np.array_equal(received, every[comm.rank - step])


def test_collectives_of_all_ranks_and_of_nested_parts(comm, in_turns):
    def work(own):
        names = list(range(own.size))
        check_collectives(own, names)
        with own.split(own.rank % 2) as part:  # both parts lie in every process
            names = names[own.rank % 2 :: 2]
            with part.split(int(part.rank >= 2)) as piece:
                if piece.size > 1:
                    check_collectives(piece, names[2:] if part.rank >= 2 else names[:2])
            if part.size > 1:
                check_collectives(part, names)
        return own.rank, own.size

    assert in_turns(work) == [(3 * comm.rank + place, 3 * comm.size) for place in range(3)]


def test_ranks_that_part_ways_fail_in_every_process(in_turns):
    with pytest.raises(Deadlock):
        in_turns(lambda own: own.rank and own.total(1))
    with pytest.raises(Deadlock):
        in_turns(lambda own: own.total(1) if own.rank else own.broadcast(1))


def test_a_fault_on_one_rank_unwinds_the_others():
    unwound = []

    def work(comm):
        try:
            comm.total(1)
            comm.total(1 // (comm.rank - 2))
        finally:
            unwound.append(comm.rank)

    with pytest.raises(ZeroDivisionError):
        Turns(Comm(), 4).run(work)
    assert sorted(unwound) == [0, 1, 2, 3]


def test_arrays_keep_their_values_as_space_is_reused(tmp_path):
    def work(comm):
        rng, held = np.random.default_rng(comm.rank), {}
        for step in range(1, 150):
            place, size = rng.integers(8), int(2 ** rng.uniform(10, 22.5))
            if place in held and step % 3 == 0:
                array, kept = held[place][0], min(size, len(held[place][0]))
                array.resize(size, refcheck=False)
                assert (array[:kept] == held[place][1]).all()
            else:
                array = np.zeros(size, np.uint8)
                assert not array.any()
            array[:], held[place] = step, (array, step)
            if step % 10 == 0:
                comm.total(0)
                assert all((array == value).all() for array, value in held.values())
        return held

    with scratch_arena(Comm(), tmp_path, 0) as arena:
        outlived = Turns(Comm(), 3, arena).run(work)
        assert 0 < arena.size < 100e6 and not list(tmp_path.iterdir())
    assert all((array == value).all() for held in outlived for array, value in held.values())


def test_the_file_is_flushed_before_many_pages_are_dirty(tmp_path):
    def dirtied():
        figures = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
        return int(figures["write_bytes"])

    def work(comm):
        array = np.empty(20_000_000, np.uint8)
        for value in range(3):
            array[:] = value
            comm.total(0)

    if file_system_of(tmp_path) not in ("ext4", "xfs"):
        pytest.skip("the file system may not count what is written")
    with scratch_arena(Comm(), tmp_path, 0) as arena:
        arena.most_dirty, before = 1, dirtied()
        Turns(Comm(), 2, arena).run(work)
    assert dirtied() - before >= 6 * 20_000_000  # only a page that was clean counts again


PRELUDE = """
    import os, resource, sys, time
    from pathlib import Path
    import numpy as np
    from mpi_cluster.base.machine import peak_memory, spare_addresses, untouched_addresses
    from mpi_cluster.parallel.comm import Comm
    from mpi_cluster.parallel.route import Route
    from mpi_cluster.parallel.scratch import scratch_arena
    from mpi_cluster.parallel.turns import Turns

    def in_turns(count, work):
        with scratch_arena(Comm(), Path(sys.argv[1]), before + 50_000_000) as arena:
            return Turns(Comm(), count, arena).run(work)

    before = peak_memory()
"""


def test_a_rank_that_is_too_large_for_its_turn_loses_its_pages(tmp_path):
    script = """
    def work(comm):
        array = np.empty((200, 1 << 20), np.uint8)
        for row in range(len(array)):
            array[row] = row
            time.sleep(0.001)
        return [int(array[row, -1]) for row in (0, 99, 199)]

    print(in_turns(1, work), peak_memory() - before < 150_000_000)
    """
    assert run_python(PRELUDE + script, tmp_path) == "[[0, 99, 199]] True\n"


def test_ranks_hold_more_than_ulimit_v_allows_and_see_each_other_s_arrays(tmp_path):
    script = """
    limit = before + untouched_addresses() + 120_000_000
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    spare_addresses()
    shown = {}

    def work(comm):
        shown[comm.rank] = mine = np.full((1000, 2000), comm.rank)
        arrived = Route(comm, np.arange(1000) % comm.size).forward(mine)
        return int(arrived.sum()), int(shown.pop((comm.rank + 1) % comm.size)[-1, -1])

    print(in_turns(10, work) == [(45 * 200_000, (rank + 1) % 10) for rank in range(10)])
    """
    assert run_python(PRELUDE + script, tmp_path) == "True\n"
