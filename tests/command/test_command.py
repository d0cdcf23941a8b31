"""The main command from end to end."""

import os
import pty
import re
import shutil
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml
from cases import on_a_line
from commands import (
    ROOT,
    blobs,
    contents,
    each_layout,
    finish,
    reference,
    refusal,
    run,
    start,
    succeed,
    write_job,
    write_points,
)
from jobs import job, labels_of, on_rank_0
from make_demo_data import demo_points

from mpi_cluster import __version__, read_result
from mpi_cluster.methods import METHODS
from mpi_cluster.storage.result import open_result

# Runs the command, then says which costly libraries it loaded.
WATCHED = (
    "-c",
    "import sys; from mpi_cluster.run import main; status = main(); print('loaded:', "
    "*sorted({'mpi4py', 'scipy', 'sklearn', 'matplotlib'} & set(sys.modules))); sys.exit(status)",
)


@pytest.fixture
def result(tmp_path):
    """Where the job of tmp_path writes."""
    return write_job(tmp_path, blobs(), eps=0.3, min_samples=5)


@pytest.mark.parametrize("io", ["root", "all"])
@pytest.mark.parametrize("ranks", [1, 2, 3, pytest.param(8, marks=pytest.mark.slow)])
def test_the_result_on_any_ranks_and_io(tmp_path, result, ranks, io):
    threads = 1 + (io == "all")
    done = succeed(tmp_path, f"parallel.io={io}", f"parallel.threads={threads}", ranks=ranks)
    found, points = read_result(result), blobs()
    labels, core = reference(points, 0.3, 5)
    assert found.labels.dtype == np.int32 and np.array_equal(found.labels, labels)
    assert found.core.dtype == bool and np.array_equal(found.core, core)
    members = [points[labels == label] for label in range(labels.max() + 1)]
    assert found.clusters.size.tolist() == [len(each) for each in members]
    assert np.allclose(found.clusters.centroid, [each.mean(axis=0) for each in members])
    assert np.array_equal(found.clusters.lower, [each.min(axis=0) for each in members])
    assert np.array_equal(found.clusters.upper, [each.max(axis=0) for each in members])
    noise = (labels < 0).sum()
    assert (found.count, found.noise) == (len(members), noise)
    assert done.stdout.startswith(f"{len(members)} clusters and {noise} noise points")
    assert f"sizes    {found.clusters.size.max()}  " in done.stdout
    assert f"down to {found.clusters.size.min()}\n" in done.stdout

    record = found.run
    assert (record.ranks, record.io, record.threads.tolist()) == (ranks, io, [threads] * ranks)
    assert record.seconds.shape == record.cpu_seconds.shape == (ranks, len(record.stages))
    assert record.stages[:2] == ["survey", "read"] and record.stages[-1] == "write"
    assert record.points.sum() == len(points) and (record.peak_memory > 10**7).all()
    assert (record.bytes_sent > 0).all() == (ranks > 1)
    assert {"histograms", "histogram_edges", "histogram_axes"} <= set(record.layout)
    assert list(result.parent.iterdir()) == [result]


def test_the_demo_finds_its_ten_clusters_and_runs_twice(tmp_path):
    shutil.copy(ROOT / "config.yaml", tmp_path)
    shutil.copytree(ROOT / "data", tmp_path / "data")
    points, truth = demo_points()
    with h5py.File(tmp_path / "data/points.h5") as file:
        assert file["points"].shape == (45_727, 2) and np.allclose(file["points"], points)
    succeed(tmp_path, "output.report=null")
    done = succeed(tmp_path, ranks=8)
    found = read_result(tmp_path / "out/result.h5")
    both = (truth >= 0) & (found.labels >= 0)
    pairs = set(zip(truth[both], found.labels[both], strict=True))
    assert both.sum() > 0.999 * (truth >= 0).sum()
    assert found.count == len(pairs) == len({label for _, label in pairs}) == 10
    assert np.median(found.found["k_distances"]) < 4 < found.found["k_distances"][-1]
    assert done.stdout.endswith("report   out/report.html\n")
    assert "<html" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize("name", [name for name in METHODS if name != "fof"])  # it chooses nothing
def test_the_stored_config_repeats_the_labels(comm, shared_folder, name):
    elsewhere = Path("elsewhere")
    if comm.rank == 0:
        first = write_job(Path(), blobs(), {"scale": [1, 2]}, name=name)
        job("config.yaml hierarchy=true")
        with h5py.File(first) as file:
            assert (file.attrs["format_version"], file.attrs["version"]) == (1, __version__)
            stored = file.attrs["config"]
        keys = yaml.safe_load(stored)["method"]
        keys.pop("prominence", None)  # its auto is a test for each peak, and not one value
        assert "auto" not in keys.values()
        elsewhere.mkdir()
        (elsewhere / "config.yaml").write_text(stored)
    comm.total(0)
    job(f"{elsewhere}/config.yaml output.path=again.h5 hierarchy=false", comm)
    once, again = read_result("out/result.h5"), read_result("again.h5")
    assert once.count > 1 and np.array_equal(once.labels, again.labels)
    assert once.automatic and set(once.automatic) <= set(once.method)
    assert once.hierarchy.linkage.shape == (len(once.hierarchy.leaves) - 1, 4)
    assert again.hierarchy is None and (once.core is not None) == (name in ("dbscan", "af-dbscan"))


@pytest.mark.parametrize("io", ["root", "all"])
def test_weights_scale_and_hand_breakpoints(tmp_path, io):
    points, weights = blobs(), np.random.default_rng(1).integers(1, 4, 3000)
    write_points(tmp_path / "points.h5", weights, "mass")
    source = {"dataset": "points", "weights": "mass", "scale": [2, 0.5]}
    result = write_job(tmp_path, points, source, eps=0.3, min_samples=9)
    cuts = "parallel.breakpoints={0: [10, 20], 1: [15]}"
    succeed(tmp_path, cuts, f"parallel.io={io}", ranks=3)
    found = read_result(result)
    assert np.array_equal(found.labels, reference(points * [2, 0.5], 0.3, 9, weights)[0])
    assert np.array_equal(found.clusters.lower[0], points[found.labels == 0].min(axis=0))
    assert len(found.run.layout["block_rank"]) == 6


def test_an_open_periodic_axis_is_stored(tmp_path):
    points = on_a_line(-0.1, 0.1, 9.8, 10, 5)
    result = write_job(tmp_path, points, eps=0.25, min_samples=2, periodic=[10, None])
    succeed(tmp_path)
    found = read_result(result)
    assert found.labels.tolist() == [0, 0, 0, 0, -1] and found.automatic == []
    assert found.method["periodic"] == [10, np.inf]
    assert found.config["method"]["periodic"] == [10, None]


@pytest.mark.parametrize(
    ("rows", "ranks", "io"),
    [
        (0, 1, "root"),
        (0, 3, "all"),
        *(pytest.param(1, 8, io, marks=pytest.mark.slow) for io in ("root", "all")),
    ],
)
def test_empty_ranks(tmp_path, rows, ranks, io):
    result = write_job(tmp_path, np.zeros((rows, 2)), eps=1, min_samples=2)
    done = succeed(tmp_path, f"parallel.io={io}", "hierarchy=true", ranks=ranks)
    found = read_result(result)
    assert found.labels.tolist() == [-1] * rows and found.clusters.centroid.shape == (0, 2)
    assert done.stdout.startswith("0 clusters")


@pytest.mark.slow
def test_a_line_across_eight_ranks(tmp_path):
    points = on_a_line(*np.random.default_rng(0).permutation(30_000) * 0.9)
    result = write_job(tmp_path, points, eps=1, min_samples=3)
    succeed(tmp_path, "parallel.io=all", ranks=8)
    with open_result(result) as found:
        assert (found.count, found.noise, found.core[:].sum()) == (1, 0, 29_998)
        assert found.labels[10:13].tolist() == [0, 0, 0]


@pytest.mark.parametrize("dtype", [">f8", "f2", "u1"])
def test_storage_types(comm, shared_folder, dtype):
    points = np.asfortranarray(np.array([(0, 0), (255, 0), (16, 0), (1, 0)], dtype))
    on_rank_0(comm, write_points, "points.h5", points)
    assert labels_of("points.h5 --eps 1.5 --min-samples 2", comm) == [0, -1, -1, 0]


@each_layout
def test_a_part_without_the_dataset(tmp_path, ranks, io):
    write_points(tmp_path / "snap.1.h5", [1], "header")
    write_points(tmp_path / "snap.2.h5", on_a_line(0, 9))
    write_points(tmp_path / "snap.10.h5", on_a_line(0.5))
    source = {"path": "snap.*.h5", "dataset": "points"}
    result = write_job(tmp_path, None, source, eps=1, min_samples=2)
    done = succeed(tmp_path, f"parallel.io={io}", ranks=ranks)
    assert read_result(result).labels.tolist() == [0, -1, 0]
    assert re.search(r"^note .*snap\.1\.h5", done.stdout, re.MULTILINE)


@each_layout
def test_faults_in_the_last_rank_s_rows(tmp_path, ranks, io):
    points = blobs()
    points[2900, 1] = np.nan
    write_job(tmp_path, points, eps=0.3, min_samples=5)
    assert "Row 2900" in refusal(tmp_path, f"parallel.io={io}", ranks=ranks)

    write_points(tmp_path / "damaged.h5", blobs(), chunks=(100, 2), compression="gzip")
    with h5py.File(tmp_path / "damaged.h5") as file:
        offset = file["points"].id.get_chunk_info(29).byte_offset
    with (tmp_path / "damaged.h5").open("r+b") as file:
        file.seek(offset)
        file.write(bytes(50))
    assert "damaged" in refusal(tmp_path, "input.path=damaged.h5", f"parallel.io={io}", ranks=ranks)


@pytest.mark.parametrize(
    ("ranks", "overrides", "cause"),
    [
        (3, ["method.epsilon=1"], "Unknown key method.epsilon"),
        (1, ["method.eps=.nan"], "method.eps must be"),
        (3, ["input.path=absent.h5"], "does not exist"),
        (3, ["input.path=short.h5"], "truncated"),
        (3, ["input.path=config.yaml"], "config.yaml: "),
        (3, ["output.path=short.h5"], "already exists"),
        (1, ["output.report=short.h5"], "already exists"),
        (3, ["output.path=points.h5", "output.overwrite=true"], "is the input"),
        (1, ["output.path=link.h5", "output.overwrite=true"], "is the input"),
        (1, ["output.report=config.yaml", "output.overwrite=true"], "is the input"),
        (1, ["output.report=out/../out/result.h5"], "the same file"),
        (1, ["output.path=.", "output.overwrite=true"], "is a folder"),
        (1, ["parallel.breakpoints.2=[1]"], "axis 2"),
        (1, ["--ranks", "4"], "goes with --check"),
        (3, ["--fast"], "unrecognized arguments: --fast"),
    ],
)
def test_mistakes_get_one_message_and_touch_nothing(tmp_path, result, ranks, overrides, cause):
    (tmp_path / "short.h5").write_bytes((tmp_path / "points.h5").read_bytes()[:9000])
    (tmp_path / "link.h5").symlink_to("points.h5")
    assert cause in refusal(tmp_path, *overrides, ranks=ranks)


def test_names_that_the_locale_cannot_print(tmp_path, result):
    done = succeed(tmp_path, "output.path=données 1.h5", env={"PYTHONIOENCODING": "ascii"})
    assert done.stdout.endswith("donn\\xe9es 1.h5\n")
    assert read_result(tmp_path / "données 1.h5").config["output"]["path"].endswith("données 1.h5")


def test_one_process_needs_no_mpi_and_loads_little(tmp_path, result):
    done = succeed(tmp_path, program=WATCHED, env={"SLURM_NTASKS": "4"})
    assert done.stdout.endswith("loaded:\n")


def test_ranks_with_no_mpi_library_are_told_the_cure(tmp_path, result):
    env = {"PMI_SIZE": "2", "PMI_RANK": "0", "MPI4PY_LIBMPI": str(tmp_path / "libmpi.so")}
    assert "pip install mpich" in refusal(tmp_path, env=env)


def test_check_plans_for_more_rows_than_32_bits_count(tmp_path):
    with h5py.File(tmp_path / "points.h5", "w") as file:
        file.create_dataset("points", (2**31 + 8, 3), "f4", chunks=True)
    write_job(tmp_path, eps=1, min_samples=2)
    before = contents(tmp_path)
    done = run(tmp_path, "--check", program=WATCHED)
    assert done.returncode == 2 and "never written" in done.stderr
    plan = done.stdout
    assert "2,147,483,656" in plan and "needs at least 2" in plan and plan.endswith("loaded:\n")
    assert "1,073,741,828 points" in plan
    plan = run(tmp_path, "--check", "--ranks", "64", "method.eps=2").stdout
    assert "33,554,433 points" in plan and "eps 2" in plan and "B per rank" in plan
    assert contents(tmp_path) == before
    assert "at least 2 ranks" in refusal(tmp_path, "--check", "--ranks", "1")
    assert "at least 2 ranks" in refusal(tmp_path)


def test_check_under_mpirun_plans_for_its_ranks_once(tmp_path, result):
    assert succeed(tmp_path, "--check", ranks=3).stdout.count("1,000 points") == 1


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 2])
def test_the_memory_estimate_is_honest(tmp_path, ranks):
    points = np.random.default_rng(0).random((3_000_000, 3), np.float32)
    result = write_job(tmp_path, points, eps=0.006, min_samples=5)
    plan = succeed(tmp_path, "--check", "--ranks", ranks).stdout
    estimate = float(re.search(r"about ([\d.]+) MB per rank", plan)[1]) * 1e6
    succeed(tmp_path, ranks=ranks)
    peak = read_result(result).run.peak_memory.max()
    assert peak <= estimate <= 2 * peak


def test_a_log_has_timestamped_lines_and_quiet_has_none(tmp_path, result):
    lines = succeed(tmp_path, ranks=2).stderr.splitlines()
    stamped = [re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d  (.+)", line)[1] for line in lines]
    stages = [text for text in stamped if "so far" not in text]
    assert list(dict.fromkeys(stages)) == read_result(result).run.stages
    done = succeed(tmp_path, "--quiet", "output.overwrite=true")
    assert done.stderr == "" and "clusters" in done.stdout


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_terminal_has_bars_even_behind_mpirun(tmp_path, result, ranks):
    screen, terminal = pty.openpty()
    process = start(tmp_path, "config.yaml", ranks=ranks, stderr=terminal, env={"TERM": "xterm"})
    os.close(terminal)
    shown = b""
    with suppress(OSError), os.fdopen(screen, "rb", buffering=0) as file:
        while piece := file.read(4096):
            shown += piece
    assert finish(process).returncode == 0
    assert re.search(rb"\r\x1b\[Kread +\[#+\] +[\d.]+ s\r\n", shown)


def test_threads_follow_omp_num_threads(tmp_path, result):
    succeed(tmp_path, env={"OMP_NUM_THREADS": "3"})
    assert read_result(result).run.threads.tolist() == [3]


def test_the_help_s_config_is_enough_to_start(tmp_path):
    assert run(tmp_path, "--version").stdout == f"mpi-cluster {__version__}\n"
    sample = re.search(r"^  input:.*?\n\n", run(tmp_path, "--help").stdout, re.M | re.S)[0]
    (tmp_path / "config.yaml").write_text(sample)
    write_points(tmp_path / "points.h5", blobs())
    succeed(tmp_path, "output.report=null")
    assert read_result(tmp_path / "out/result.h5").count > 1


def test_statistics_may_go_to_the_report_alone(tmp_path):
    rows = "".join(f"{x},0,2024-05-0{x + 1} 08:00+02:00\n" for x in range(5))
    (tmp_path / "in.csv").write_text("x,y,t\n" + rows)
    line = "in.csv -o out.csv --report out.html --columns x y --eps 1 --min-samples 2"
    done = finish(start(tmp_path, *line.split(), "output.statistics={x: sum, t: max}"))
    assert done.returncode == 0, done.stderr
    page = (tmp_path / "out.html").read_text()
    assert "<td>2024-05-05 08:00:00</td><td>10</td>" in page and "t_max, +02:00" in page


def test_a_hierarchy_that_no_output_would_hold_is_refused(tmp_path, result):
    assert "output.path" in refusal(tmp_path, "hierarchy=true", "output={table: t.csv}")
