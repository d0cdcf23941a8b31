"""Running the main command as users do: alone, or under whichever mpirun is first on PATH."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml

ROOT = Path(__file__).resolve().parents[2]
MODULE = ("-m", "mpi_cluster.run")
PATIENCE = 300  # seconds; only a hang comes near it, even on a crowded machine
# Open MPI 4 and 5 refuse root, and more ranks than cores, unless told.
PERMISSIONS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}
each_layout = pytest.mark.parametrize(
    ("ranks", "io"), [(1, "root"), pytest.param(3, "root", marks=pytest.mark.slow), (3, "all")]
)


def mpirun():
    found = shutil.which("mpirun") or shutil.which("mpirun", path=Path(sys.executable).parent)
    return found or pytest.skip("there is no mpirun")


def is_hydra(launcher):
    """Whether it is MPICH's."""
    return b"HYDRA" in subprocess.run([launcher, "--version"], capture_output=True).stdout


def start(folder, *arguments, ranks=1, program=MODULE, prefix=(), env=None, **streams):
    launcher = [mpirun(), "-n", str(ranks)] if ranks > 1 else []
    command = [*prefix, *launcher, sys.executable, *program, *arguments]
    inherited = {key: value for key, value in os.environ.items() if key != "OMP_NUM_THREADS"}
    return subprocess.Popen(
        list(map(str, command)),
        cwd=folder or ROOT / "tests",  # in ROOT, its sources would hide an installed package
        env=inherited | PERMISSIONS | (env or {}),
        text=True,
        stdin=subprocess.DEVNULL,
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams},
    )


def finish(process):
    try:
        out, err = process.communicate(timeout=PATIENCE)
    except subprocess.TimeoutExpired:
        process.terminate()
        raise
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def run(folder, *overrides, **options):
    """Run the job of `folder`'s config.yaml."""
    return finish(start(folder, "config.yaml", *overrides, **options))


def succeed(folder, *overrides, **options):
    done = run(folder, *overrides, **options)
    assert done.returncode == 0, done.stderr
    return done


def run_python(code, *arguments, **options):
    """What a script prints."""
    done = finish(start(None, *arguments, program=["-c", textwrap.dedent(code)], **options))
    assert done.returncode == 0, done.stderr
    return done.stdout


def error_of(done):
    """The one message of a failed job."""
    messages = [line for line in done.stderr.splitlines() if line.startswith("error: ")]
    assert len(messages) == 1, done.stderr
    return messages[0]


def refusal(folder, *overrides, **options):
    """The message of a job that must be refused, with no file touched."""
    before = contents(folder)
    done = run(folder, *overrides, **options)
    assert done.returncode == 2, done.stderr
    assert "Traceback" not in done.stderr and "Abort" not in done.stderr
    assert contents(folder) == before
    return error_of(done)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def write_points(path, points, name="points", **options):
    with h5py.File(path, "a") as file:
        file.create_dataset(name, data=points, **options)


def write_job(folder, points=None, source=None, **method):
    """A config that reads points.h5, or `source`, and writes out/result.h5. Returns that path."""
    if points is not None:
        write_points(folder / "points.h5", points)
    config = {
        "input": {"path": "points.h5"} | (source or {}),
        "output": {"path": "out/result.h5"},
        "method": method,
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    return folder / "out" / "result.h5"


def blobs(rows=3000, dims=2):
    """With eps 0.3 and min_samples 5: several clusters, with borders and noise."""
    rng = np.random.default_rng(7)
    centres = rng.uniform(0, 30, (12, dims))
    return centres[rng.integers(12, size=rows)] + rng.normal(0, 0.5, (rows, dims))


def reference(points, eps, min_samples, weights=None):
    """scikit-learn's labels and core flags."""
    from sklearn.cluster import DBSCAN

    model = DBSCAN(eps, min_samples=min_samples, algorithm="kd_tree")
    model.fit(np.asarray(points, float), sample_weight=weights)
    return model.labels_, np.isin(np.arange(len(points)), model.core_sample_indices_)
