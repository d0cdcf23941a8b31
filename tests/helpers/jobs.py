"""The main job within the test's own processes, from the command's arguments."""

import shlex
from contextlib import ExitStack
from pathlib import Path

import pytest
from commands import contents

from mpi_cluster import read_result
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.command.arguments import parse_arguments
from mpi_cluster.command.check import check
from mpi_cluster.command.job import run_job
from mpi_cluster.errors import UserError
from mpi_cluster.parallel.comm import Comm


def job(line, comm=None, predicting=False):
    """The summary's text."""
    arguments, log = parse_arguments(shlex.split(line), "run", predicting), RunLog()
    with ExitStack() as stack:
        summary, _ = run_job(comm or Comm(), log, arguments, stack)
    return summary.text(log)


def refused_at_once(line, predicting=False):
    """The message of a job that --check refuses, and that leaves the folder as it was."""
    arguments, before = parse_arguments(shlex.split(line), "run", predicting), contents(Path())
    with pytest.raises(UserError) as checked:
        check(arguments.config, arguments.overrides, None, arguments.earlier)
    with pytest.raises(UserError) as run:
        job(line, predicting=predicting)
    assert str(run.value) == str(checked.value) and contents(Path()) == before
    return str(run.value)


def on_rank_0(comm, write, *arguments, **options):
    """Make an input, while the other ranks wait."""
    if comm.rank == 0:
        write(*arguments, **options)
    comm.total(0)


def labels_of(line, comm=None):
    job(f"{line} -o result.h5 --overwrite", comm)
    labels = read_result("result.h5").labels.tolist()
    (comm or Comm()).total(0)  # before a next job replaces it
    return labels
