"""One job on the ranks that were started, whatever earlier launchers left in the environment."""

import os
from pathlib import Path

import pytest
from commands import blobs, is_hydra, mpirun, succeed, write_job

from mpi_cluster import read_result
from mpi_cluster.parallel import launch

STEP = "SLURM_STEP_NUM_TASKS"
PMIX = "PMIX_NAMESPACE=x PMIX_RANK=0 PMIX_SERVER_URI2=x"
SHELL = f"{STEP}=4 SLURM_PROCID=0 SLURM_PTY_PORT=1"
PMI_ALONE = "PMI_SIZE=1 PMI_RANK=0 PMI_FD=99"
OMPI_ALONE = "OMPI_COMM_WORLD_SIZE=1 OMPI_COMM_WORLD_RANK=0"


def variables(text):
    return dict(pair.split("=") for pair in text.split())


@pytest.mark.parametrize(
    ("text", "nearest", "place"),
    [
        ("", "", (0, 1)),
        ("SLURM_NTASKS=8 SLURM_PROCID=0", "slurmstepd", (0, 1)),  # the batch shell
        (f"{STEP}=8 SLURM_PROCID=3", "", (3, 8)),
        (f"{STEP}=2 PMI_SIZE=8 PMI_RANK=5", "", (5, 8)),
        (f"{STEP}=2 {OMPI_ALONE}", "", (0, 1)),
        (f"{STEP}=1 SLURM_PROCID=0 {PMIX}", "", (0, 1)),
        (f"{STEP}=1 SLURM_PROCID=0 PMIX_RANK=2", "prted", (2, None)),
        (f"{STEP}=1 PALS_RANKID=2", "", (2, None)),
        (f"{OMPI_ALONE} PMI_SIZE=8 PMI_RANK=5", "", (5, 8)),
        (f"{OMPI_ALONE} PMI_SIZE=8 PMI_RANK=5", "orted", (0, 1)),
        (f"{PMI_ALONE} PMI_ID=1", "", (1, None)),
        ("PMIX_RANK=2", "", (2, None)),
        (f"{PMI_ALONE} {STEP}=3 SLURM_PROCID=2 SLURM_TASK_PID=$", "slurmstepd", (2, 3)),
        (f"PMI_SIZE=8 PMI_RANK=5 {STEP}=1 SLURM_TASK_PID=$", "slurmstepd", (0, 1)),
        (f"{SHELL} PMI_SIZE=4 PMI_RANK=0", "slurmstepd", (0, 1)),
        (f"{SHELL} PMI_SIZE=2 PMI_RANK=0 MPI_LOCALNRANKS=2", "", (0, 2)),
        (f"{SHELL} SLURM_TASK_PID=$", "slurmstepd", (0, 4)),  # srun --pty on the job itself
        (f"{SHELL} SLURM_PROCID=1", "slurmstepd", (1, 4)),  # an srun typed in that shell
    ],
)
def test_the_place_that_variables_give(monkeypatch, text, nearest, place):
    monkeypatch.setattr(os, "environ", variables(text.replace("$", str(os.getpid()))))
    monkeypatch.setattr(launch, "ancestors", lambda: [("sh", Path()), (nearest, Path())])
    found = launch.Launch.detect()
    assert (found.rank, found.size) == place


@pytest.mark.parametrize(
    ("text", "options", "ranks"),
    [
        (f"{SHELL} {PMIX}", None, 1),
        ("PMIX_NAMESPACE=x PMIX_RANK=0", None, 1),
        (f"{STEP}=4 SLURM_PROCID=3 PMI_SIZE=4 PMI_RANK=3 OMPI_COMM_WORLD_SIZE=4", [], 1),
        (f"{SHELL} {PMIX} {OMPI_ALONE} PMI_ID=0 PMI_PORT=x", [], 3),
        (f"{STEP}=1 {PMI_ALONE} {OMPI_ALONE} {PMIX}", ["-pmi-port"], 3),
    ],
)
def test_stale_variables(tmp_path, text, options, ranks):
    if options and not is_hydra(mpirun()):
        pytest.skip("an option of MPICH's mpirun")
    result = write_job(tmp_path, blobs(), eps=0.3, min_samples=5)
    prefix = [] if options is None else [mpirun(), *options, "-n", ranks]
    done = succeed(tmp_path, prefix=prefix, env=variables(text))
    assert done.stdout.count(" clusters and ") == 1 and read_result(result).run.ranks == ranks
