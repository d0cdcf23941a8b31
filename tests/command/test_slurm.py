"""The batch script: its choices against stand-in programs, and real jobs on three nodes.

The real jobs need root, and MPI_CLUSTER_SLURM_LAB naming a script that takes `up`, `down` and
`run COMMAND...`, and gives nodes of 4 CPUs that share this file system. They skip without it.
"""

import csv
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from commands import PATIENCE, PERMISSIONS, ROOT, blobs, is_hydra, mpirun, succeed, write_job

from mpi_cluster.storage.result import read_result

SCRIPT = ROOT / "slurm" / "run.sbatch"


def with_stand_ins(folder, library, protocols, **variables):
    """Run the script where the launchers only print how they were called."""
    report = 'echo "${0##*/} $* threads=$OMP_NUM_THREADS"'
    programs = {
        "venv/python": f"echo '{library}'"
        if library
        else "echo 'No module named mpi4py' >&2; exit 1",
        "srun": f'if [ "$1" = --mpi=list ]; then echo {protocols} >&2; else {report}; fi',
        "mpirun": report,
    }
    (folder / "venv").mkdir(exist_ok=True)
    for name, text in programs.items():
        (folder / name).write_text(f"#!/bin/sh\n{text}\n")
        (folder / name).chmod(0o755)
    env = {"PATH": f"{folder}:{folder}/venv:{os.defpath}", "SLURM_JOB_ID": "1", **variables}
    command = ["bash", SCRIPT, "job.yaml", "method.eps=2"]
    return subprocess.run(command, env=env, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("library", "protocols", "variables", "launcher", "threads"),
    [
        ("MPICH Version: 5.0", "pmi2 pmix", {}, "srun --mpi=pmi2", 1),
        ("Open MPI v4.1.4", "pmi2 pmix", {"SLURM_CPUS_PER_TASK": "8"}, "srun --mpi=pmix", 8),
        ("Open MPI v5.0.1", "pmi2", {}, "mpirun", 1),
        ("MPI VERSION : CRAY MPICH version 8.1", "cray_shasta pmi2", {}, "srun", 1),
        ("Intel(R) MPI Library 2021", "pmi2", {}, "mpirun", 1),
        ("MPICH Version: 5.0", "pmi2", {"MPI_CLUSTER_LAUNCHER": "mpirun -v"}, "mpirun -v", 1),
    ],
)
def test_the_launcher_suits_the_library(tmp_path, library, protocols, variables, launcher, threads):
    done = with_stand_ins(tmp_path, library, protocols, **variables)
    job = "python -m mpi_cluster.run job.yaml method.eps=2"
    assert done.stdout == f"{launcher} {job} threads={threads}\n"


def test_the_wheel_is_started_by_its_own_mpirun(tmp_path):
    (tmp_path / "venv").mkdir()
    (tmp_path / "venv" / "mpirun").symlink_to(tmp_path / "mpirun")
    done = with_stand_ins(tmp_path, "MPICH Version: 5.0", "pmi2")
    assert done.stderr == f"Launching with: {tmp_path}/venv/mpirun\n"


def test_the_wrong_python_is_named_before_any_rank_starts(tmp_path):
    done = with_stand_ins(tmp_path, None, "pmi2")
    assert (done.returncode, done.stdout) == (2, "")
    assert "No module named mpi4py" in done.stderr


@pytest.fixture(scope="module")
def on_head_node():
    script = os.environ.get("MPI_CLUSTER_SLURM_LAB")
    if not script:
        pytest.skip("MPI_CLUSTER_SLURM_LAB does not name a script that starts a cluster")
    state = tempfile.mkdtemp(prefix="slurm-")  # munge refuses pytest's private folders
    env = os.environ | PERMISSIONS
    env |= {"LAB_DIR": state, "LAB_PREFIX": f"test{os.getpid()}", "UCX_TLS": "tcp,self"}
    env |= {"MPI_CLUSTER_PYTHON": sys.executable, "MPIR_CVAR_ENABLE_HEAVY_YIELD": "1"}
    env |= {"OMPI_MCA_mpi_yield_when_idle": "1"}  # the nodes share this machine's cores

    def run(folder, *command):
        line = ["bash", script, "run", *map(str, command)]
        return subprocess.run(
            line, cwd=folder, env=env, capture_output=True, text=True, timeout=PATIENCE
        )

    try:
        subprocess.run(["bash", script, "up"], env=env, check=True, timeout=PATIENCE)
        run.settings = Path(state, "slurm.conf")
        yield run
    finally:
        subprocess.run(["bash", script, "down"], env=env, timeout=PATIENCE)
        shutil.rmtree(state)


def submit(on_head_node, folder, options, *overrides):
    """The job's exit status and output. sbatch --wait would look too seldom."""
    sbatch = ["sbatch", "--parsable", "--output=job.log", "--nodes=3", *options]
    job = on_head_node(folder, *sbatch, SCRIPT, "config.yaml", *overrides).stdout.strip()
    on_head_node(folder, "sh", "-c", "while squeue --noheader | grep -q .; do sleep 0.3; done")
    record = on_head_node(folder, "scontrol", "show", "job", job).stdout
    return re.search(r" ExitCode=(\S+)", record)[1], (folder / "job.log").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "io", "ranks", "threads"),
    [(["--ntasks-per-node=2"], "all", 6, 1), (["--ntasks=3", "--cpus-per-task=2"], "root", 3, 2)],
)
def test_three_nodes_give_the_labels_of_one_rank(
    on_head_node, tmp_path, options, io, ranks, threads
):
    path = write_job(tmp_path, blobs(20_000), eps=0.1, min_samples=5)
    succeed(tmp_path, "output.path=alone.h5")
    status, log = submit(on_head_node, tmp_path, options, f"parallel.io={io}")
    assert status == "0:0", log
    result = read_result(path)
    assert result.run.threads.tolist() == [threads] * ranks
    assert result.count > 1
    np.testing.assert_array_equal(result.labels, read_result(tmp_path / "alone.h5").labels)


@pytest.mark.slow
def test_ranks_take_turns_on_three_nodes(on_head_node, tmp_path):
    clumps = np.arange(6_000_000) % 1000
    points = np.random.default_rng(0).random((len(clumps), 2), np.float32)
    points[:, 0] += 10 * clumps
    path = write_job(tmp_path, points, eps=2, min_samples=5)
    status, log = submit(on_head_node, tmp_path, ["--ntasks=3"], "parallel.memory=190MB")
    assert status == "0:0" and "taking turns in" in log, log
    np.testing.assert_array_equal(read_result(path).labels, clumps)


@pytest.fixture
def pmix_by_default(on_head_node):
    """srun reads the setting itself, so the daemons need not."""
    before = on_head_node.settings.read_text()
    on_head_node.settings.write_text(f"{before}MpiDefault=pmix\n")
    yield
    on_head_node.settings.write_text(before)


@pytest.mark.slow
def test_a_site_whose_default_is_pmix(on_head_node, pmix_by_default, tmp_path):
    path = write_job(tmp_path, blobs(), eps=0.3, min_samples=5)
    assert "PMIX_NAMESPACE" in on_head_node(tmp_path, "srun", "env").stdout
    status, log = submit(on_head_node, tmp_path, [])
    assert status == "0:0", log
    assert read_result(path).run.ranks == 3


@pytest.mark.slow
def test_commands_typed_in_the_shell_of_srun(on_head_node, pmix_by_default, tmp_path):
    write_job(tmp_path, blobs(), eps=0.3, min_samples=5)
    job = f"{sys.executable} -m mpi_cluster.run config.yaml output.path"
    typed = f"{job}=1.h5; {mpirun()} -n 2 {job}=2.h5"
    lines = f'[ "$SLURM_PROCID" = 0 ] || exit 0; {typed}; exit'  # only task 0 has the keyboard
    terminal = [sys.executable, "-c", "import pty, sys; pty.spawn(sys.argv[1:])"]
    shell = ["srun", "-n", 4, "--overlap", "--pty", "bash", "--norc", "-ic", lines]
    done = on_head_node(tmp_path, *terminal, *shell)
    assert done.stdout.count(" clusters and ") == 2, done.stdout
    assert [read_result(tmp_path / f"{ranks}.h5").run.ranks for ranks in (1, 2)] == [1, 2]


@pytest.mark.slow
def test_a_signal_to_one_task_ends_the_step(on_head_node, tmp_path):
    """With no --kill-on-bad-exit."""
    result = write_job(tmp_path, blobs(), eps=0.3, min_samples=5)
    protocol = "pmi2" if is_hydra(mpirun()) else "pmix"
    job = [sys.executable, ROOT / "tests/helpers/faulty.py", "stopped", 0, "read", "config.yaml"]
    srun = ["srun", f"--mpi={protocol}", "-n", 2, f"--export=ALL,FAULT_NOTES={tmp_path}"]
    done = on_head_node(tmp_path, *srun, *job)
    if "request not begin with" in done.stderr:
        pytest.skip("the MPICH wheel at times fails to start under srun")
    assert done.returncode != 0 and "error: Stopped by SIGTERM." in done.stderr
    assert list(result.parent.iterdir()) == []


@pytest.mark.slow
def test_a_mistake_fails_the_job_with_one_message(on_head_node, tmp_path):
    write_job(tmp_path, blobs(), eps=0.3, min_samples=5)
    status, log = submit(on_head_node, tmp_path, [], "input.dataset=absent")
    assert status == "2:0", log
    assert log.count("no points under absent") == 1


@pytest.mark.slow
def test_scaling_through_slurm_outlives_a_job_that_cannot_start(on_head_node, tmp_path):
    write_job(tmp_path, blobs(), eps=0.3, min_samples=5)
    script = [sys.executable, ROOT / "scripts" / "scaling.py", "config.yaml", "-o", "100%j"]
    done = on_head_node(tmp_path, *script, "--nodes", 1, 3, 50, "--repeats", 1)
    assert done.returncode == 1, done.stderr
    with (tmp_path / "100%j" / "runs.csv").open() as file:
        runs = {row["nodes"]: (row["status"], row["ranks"]) for row in csv.DictReader(file)}
    assert runs == {"1": ("ok", "1"), "3": ("ok", "3"), "50": ("failed", "")}
    assert "gave the same labels" in done.stdout
    assert (tmp_path / "100%j" / "strong.png").read_bytes().startswith(b"\x89PNG")
