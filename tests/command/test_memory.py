"""`parallel.memory`: the same outputs from ranks that take turns, the refusals, and the endings."""

import os
import re
import signal
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import h5py
import laspy
import numpy as np
import pandas as pd
import pytest
from commands import blobs, contents, error_of, finish, refusal, run, start, succeed, write_job
from jobs import job, on_rank_0, refused_at_once

from mpi_cluster import read_result
from mpi_cluster.base import machine
from mpi_cluster.base.machine import Limit, Seat
from mpi_cluster.base.wording import parse_size
from mpi_cluster.command import budget, progress
from mpi_cluster.command.budget import Budget
from mpi_cluster.errors import UserError
from mpi_cluster.methods import METHODS
from mpi_cluster.parallel import scratch

BY_BLOCKS = ("queries_saved", "splits_repaired", "points_recovered")  # af-dbscan's own work
LARGE = 3_000_000  # rows, which need about 250 MB
KEYS = {"dbscan": "--eps 0.3 0.5 --min-samples 5", "fof": "method.periodic=40"}


@pytest.fixture
def both_ways(comm, shared_folder, monkeypatch):
    """Runs a job into the folders whole/ and parts/, and compares all but how they were run."""

    def compare(line, predicting=False):
        job(line.replace("OUT", "whole"), comm, predicting)
        with monkeypatch.context() as patch:
            within = Budget.within
            patch.setattr(Budget, "within", lambda *given: replace(within(*given), turns=3))
            patch.setattr(scratch, "LEAST_PAGED_BYTES", 256)
            patch.setattr(budget, "MEMORY_FILE_SYSTEMS", ())  # wherever the tests' own folder is
            summary = job(line.replace("OUT", "parts"), comm, predicting)
        if comm.rank == 0:
            assert f"{3 * comm.size} with " in summary
            assert f"taking turns in {comm.size} process" in summary
            whole, parts = outputs(Path("whole")), outputs(Path("parts"))
            assert whole.keys() == parts.keys() and len(whole) > 1
            assert [name for name in whole if whole[name] != parts[name]] == []

    return compare


def outputs(folder):
    found = {}

    def add(name, item):
        if not name.startswith("run"):
            found[name] = repr({k: v for k, v in item.attrs.items() if k not in BY_BLOCKS})
            if isinstance(item, h5py.Dataset):
                values = np.asarray(item[()])
                found[name] += repr(values.tolist())

    for path, content in contents(folder).items():
        if path.name == "result.h5":
            with h5py.File(path) as file:
                file.visititems(add)
                found["config"] = file.attrs["config"].replace(f"/{folder}/", "/")
        else:
            found[str(path.relative_to(folder))] = content
    return found


def write_table(name, rows=3000):
    rng, (x, y) = np.random.default_rng(0), blobs(rows).T
    table = pd.DataFrame({"x": x, "y": y, "mass": rng.integers(1, 4, rows), "id": np.arange(rows)})
    table["kind"] = rng.choice(["ash", "elm", "oak"], rows)
    table["seen"] = pd.Timestamp("2024-05-01") + pd.to_timedelta(rng.integers(90, size=rows), "min")
    table.loc[::50, "x"] = np.nan
    table.to_csv(name, index=False) if name.endswith("csv") else table.to_parquet(name)


def write_tiles():
    for place, points in enumerate(np.array_split(blobs(dims=3), [100, 2000, 2100])):
        tile = laspy.create(point_format=6, file_version="1.4")
        tile.x, tile.y, tile.z = points.T
        tile.write(f"tile{place}.laz")


@pytest.mark.parametrize("name", sorted(METHODS))
def test_every_method_gives_the_same(comm, both_ways, name):
    if comm.size > 1 and name not in ("dbscan", "hdbscan"):
        pytest.skip("the others make no other calls")
    on_rank_0(comm, np.save, "points.npy", blobs())
    both_ways(
        f"points.npy -o OUT/l.npy output.path=OUT/result.h5 --method {name} {KEYS.get(name, '')}"
    )


def test_many_columns_and_automatic_parameters_give_the_same(comm, both_ways):
    on_rank_0(comm, np.save, "points.npy", blobs(1000, 20))
    # The choice takes thousands of collectives, and other tests make it in turns on ranks.
    given = "--eps 3 --min-samples 5" if comm.size > 1 else ""
    both_ways(f"points.npy -o OUT/result.h5 --method dbscan hierarchy=true {given}")


@pytest.mark.parametrize(("name", "io"), [("t.csv", "all"), ("t.parquet", "root")])
def test_a_table_with_every_role_and_output_gives_the_same(comm, both_ways, name, io):
    on_rank_0(comm, write_table, name)
    both_ways(
        f"{name} -o OUT/result.h5 output.labelled=OUT/{name} --table OUT/clusters.csv "
        "--columns x y --eps 0.6 --min-samples 5 --group kind --time seen --time-eps 30min "
        "input.weights=mass input.missing=skip --where 'id > 10' output.members=id "
        f"'output.statistics={{mass: [mean, max]}}' 'output.columns=[core]' parallel.io={io}"
    )


def test_tiles_give_the_same(comm, both_ways):
    on_rank_0(comm, write_tiles)
    both_ways("'tile*.laz' -o OUT/tiles/ --eps 0.5 --min-samples 5 parallel.io=all")


def test_predict_gives_the_same(comm, both_ways):
    on_rank_0(comm, np.save, "points.npy", blobs())
    job("points.npy -o earlier.h5 --eps 0.3 --min-samples 5", comm)
    both_ways("earlier.h5 points.npy -o OUT/result.h5", predicting=True)


def test_a_faulty_row_is_named_and_nothing_is_left(comm, shared_folder, monkeypatch):
    on_rank_0(comm, write_table, "t.csv")
    within = Budget.within
    monkeypatch.setattr(Budget, "within", lambda *given: replace(within(*given), turns=3))
    monkeypatch.setattr(budget, "MEMORY_FILE_SYSTEMS", ())
    with pytest.raises(UserError, match="Row 0 "):
        job("t.csv -o out/result.h5 --columns x y --eps 0.3", comm)
    assert comm.rank or [path.name for path in Path().iterdir()] == ["t.csv"]


@pytest.mark.parametrize(
    ("size", "amount"),
    [
        ("8GB", 8e9),
        ("1.5 GiB", 3 << 29),
        ("500m", 500 << 20),
        ("2kB", 2000),
        (8, None),
        ("GB", None),
    ],
)
def test_sizes(size, amount):
    assert parse_size(size) == amount


@pytest.mark.parametrize(
    ("environment", "mebibytes"),
    [
        ({"SLURM_MEM_PER_NODE": "300"}, 300),
        ({"SLURM_MEM_PER_CPU": "100", "SLURM_CPUS_ON_NODE": "4"}, 400),
    ],
)
def test_slurm_s_grant_is_a_limit(monkeypatch, environment, mebibytes):
    monkeypatch.setattr("os.environ", environment)
    assert Seat.here().memory.amount == mebibytes << 20


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Clumps on a grid. Returns the file, and the labels that they must get."""
    folder = tmp_path_factory.mktemp("large")
    if machine.file_system_of(folder) in budget.MEMORY_FILE_SYSTEMS:
        pytest.skip("the tests' folder is in memory")
    clump = np.arange(LARGE) % 1000
    centres = np.column_stack([clump % 10, clump // 10 % 10, clump // 100]) * 10
    np.save(
        folder / "large.npy", (centres + np.random.default_rng(0).random((LARGE, 3))).astype("f4")
    )
    return folder / "large.npy", clump


@pytest.fixture
def result(folder, large):
    return write_job(folder, source={"path": str(large[0])}, eps=2, min_samples=5)


def test_a_budget_that_is_too_small_names_one_that_holds(folder, result, large):
    least = re.search(r"at least (\d+MB)", refused_at_once("config.yaml --memory 50MB"))[1]
    refused_at_once(f"config.yaml --memory {int(least[:-2]) - 1}MB")
    plan = succeed(folder, "--memory", least, "--check").stdout
    count = int(re.search(r"turns +(\d+) ranks", plan)[1])
    assert re.search(rf"scratch +about \d+ MB in {folder}", plan)
    (folder / "mpi4py.py").write_text("raise ImportError")
    assert f"{count} ranks take turns" in succeed(folder, "--memory", least).stdout
    found = read_result(result)
    assert found.run.ranks == count and found.run.peak_memory.max() < parse_size(least)
    assert np.array_equal(found.labels, large[1]) and "memory" not in found.config["parallel"]
    assert list(result.parent.iterdir()) == [result]


def test_ranks_on_a_node_share_the_budget(folder, result, large):
    assert "taking turns in" in succeed(folder, "--memory", "380MB", ranks=2).stdout
    found = read_result(result)
    assert found.run.peak_memory.max() < 190e6 and np.array_equal(found.labels, large[1])


def test_a_job_that_fits_takes_no_turns_and_needs_no_scratch(folder):
    write_job(folder, blobs(), eps=0.3)
    assert "turns" not in job("config.yaml --memory 100MB --scratch /dev/shm")


def test_arrays_that_the_estimate_has_missed_spill_to_disk(folder, result, large):
    """Every point is a cluster, so their table is far larger than the method's arrays."""
    summary = succeed(folder, "--memory", "290MB", "--eps", "1e-6", "--min-samples", "1").stdout
    found = read_result(result)
    assert "did not fit in memory" in summary and found.run.ranks == 1
    assert found.count > 0.99 * LARGE and found.clusters.size.sum() == LARGE
    assert np.allclose(found.clusters.centroid[found.labels], np.load(large[0]))


def test_progress_tells_whose_turn_it_is(capsys, monkeypatch):
    monkeypatch.setattr(progress, "FIRST_SIGN_SECONDS", 0)
    monkeypatch.setattr(progress, "terminal_width", lambda: None)
    log, shown = progress.Progress(quiet=False), ""
    log.turn = lambda: (3, 12)
    with log.stage("count"):
        while "so far" not in shown:
            time.sleep(0.02)
            shown += capsys.readouterr().err
    assert "25% of this pass, turn 4 of 12" in shown


def test_a_small_machine_makes_the_job_slower_and_says_so(folder, result, large, monkeypatch):
    monkeypatch.setattr(
        machine, "_memory_limit", lambda: Limit(300e6, f"{machine.CGROUP_ROOT}/job")
    )
    job("config.yaml 'method.eps=[2, 2.1, 2.2, 2.3, 2.4, 2.5]'")
    found = read_result(result)
    assert "too much for the 300 MB that the machine allows" in found.run.warnings[0]
    assert found.run.ranks > 1 and np.array_equal(found.labels, large[1])


def test_ulimit_v_is_heeded(folder, result, large):
    def limited(kilobytes):
        return {"prefix": ["sh", "-c", f'ulimit -v {kilobytes}; exec "$@"', "sh"]}

    message = refusal(folder, "--check", **limited(300_000))
    least = re.search(r"ulimit -v to at least (\d+)", message)[1]
    assert "that ulimit allows" in succeed(folder, **limited(least)).stderr
    assert np.array_equal(read_result(result).labels, large[1])


def test_scratch_in_memory_is_refused(result):
    if machine.file_system_of(Path("/dev/shm")) != "tmpfs":
        pytest.skip("there is no tmpfs")
    assert "it is a tmpfs" in refused_at_once("config.yaml --memory 160MB --scratch /dev/shm")


def test_without_a_budget_a_folder_in_memory_is_only_a_warning(folder, monkeypatch):
    result = write_job(folder, blobs(1_000_000), eps=0.01, min_samples=5)
    monkeypatch.setattr(budget, "MACHINE_SHARE", 1)
    monkeypatch.setattr(machine, "_memory_limit", lambda: Limit(155e6))
    monkeypatch.setattr(budget, "file_system_of", lambda _: "tmpfs")
    assert "it is a tmpfs" in refused_at_once("config.yaml --memory 8GB")
    job("config.yaml")
    assert "tried in memory" in read_result(result).run.warnings[0]


def test_too_little_disk_is_refused_at_the_start(folder, result, monkeypatch):
    monkeypatch.setattr(budget, "free_disk", lambda _: 1e7)
    with pytest.raises(UserError, match=r"of scratch space, but the disk of .* has 10 MB free"):
        job("config.yaml --memory 160MB")


@pytest.mark.parametrize("ranks", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_disk_that_fills_up_is_one_message(folder, result, ranks):
    before, limit = contents(folder), ["prlimit", f"--fsize={60_000_000}"]
    done = run(folder, "--memory", f"{ranks * 180}MB", ranks=ranks, prefix=limit)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert f"The scratch file in {folder}" in error_of(done) and contents(folder) == before


def scratch_descriptor(process, folder):
    """Once the job has begun to fill it."""
    while process.poll() is None:
        for link in Path(f"/proc/{process.pid}/fd").glob("*"):
            with suppress(OSError):
                if str(link.readlink()).startswith(str(folder)) and link.stat().st_size > 3e7:
                    return link
        time.sleep(0.002)
    raise AssertionError(process.stderr.read())


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL, "lost pages"])
def test_nothing_is_left_however_the_job_ends(folder, result, ending):
    (own := folder / "scratch").mkdir()
    before = contents(folder)
    process = start(folder, "config.yaml", "--memory", "160MB", "--scratch", own)
    descriptor = scratch_descriptor(process, own)
    assert not list(own.iterdir())
    if ending == "lost pages":  # as where a file system takes back what it had reserved
        with suppress(OSError):
            while process.poll() is None:
                os.truncate(descriptor, 0)
                time.sleep(0.01)
    else:
        process.send_signal(ending)
    done = finish(process)
    if ending != signal.SIGKILL:
        assert ("scratch file" if ending == "lost pages" else "SIGTERM") in error_of(done)
    assert done.returncode == {signal.SIGTERM: 143, signal.SIGKILL: -9}.get(ending, 1)
    assert {path: it for path, it in contents(folder).items() if path != result.parent} == before
