"""Each fault ends every rank, names its cause, and leaves an earlier result as it was."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import commands
import h5py
import numpy as np
import pytest
from commands import blobs, contents, error_of, finish, refusal, run, start, write_job

from mpi_cluster import read_result

EARLIER = b"an earlier result"
linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


class Faulty:
    """A job over an earlier result, to be run with a fault."""

    def __init__(self, tmp_path):
        self.folder, self.notes = tmp_path / "job", tmp_path / "notes"
        self.notes.mkdir()
        (self.folder / "out").mkdir(parents=True)
        self.result = write_job(self.folder, blobs(), eps=0.3, min_samples=5)
        self.result.write_bytes(EARLIER)

    def start(self, fault, victim, stage, *overrides, ranks=3, overwrite=True, **options):
        return start(
            self.folder,
            *(fault, victim, stage, "config.yaml", f"output.overwrite={overwrite}", *overrides),
            program=[Path(__file__).parents[1] / "helpers" / "faulty.py"],
            env={"FAULT_NOTES": str(self.notes)},
            ranks=ranks,
            **options,
        )

    def paused(self, victim, stage, **options):
        process = self.start("pause", victim, stage, **options)
        wait_until(lambda: (self.notes / "paused").exists())
        return process

    def pids(self):
        return [int(note.read_text()) for note in sorted(self.notes.glob("pid.*"))]

    def failed(self, process):
        done = finish(process)
        assert done.returncode != 0, done.stderr
        wait_until(lambda: not any(map(running, self.pids())))
        assert self.result.read_bytes() == EARLIER
        assert not (self.notes / "MPI from a thread").exists()
        wait_until(lambda: list(self.result.parent.iterdir()) == [self.result])
        return done


@pytest.fixture
def job(tmp_path):
    return Faulty(tmp_path)


def wait_until(condition):
    deadline = time.monotonic() + commands.PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def heed_signals():
    """Shells and nohup start jobs, perhaps this suite, with some ignored."""
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


@pytest.mark.parametrize(("victim", "stage"), [(1, "read"), (2, "write"), (0, "finish")])
def test_an_exception_on_one_rank(job, victim, stage):
    done = job.failed(job.start("exception", victim, stage))
    assert f"Rank {victim} on " in error_of(done)
    assert "RuntimeError: injected fault" in done.stderr


@pytest.mark.parametrize("ranks", [1, 3])
def test_an_exception_on_every_rank_is_told_once(job, ranks):
    done = job.failed(job.start("exception", "all", "describe", ranks=ranks))
    assert done.returncode == 1
    assert done.stderr.count("RuntimeError: injected fault") == 1


@pytest.mark.parametrize("ranks", [1, 3])
def test_a_signal_waits_until_all_outputs_have_their_names(job, ranks):
    out, parts = job.result.parent, [f"part{number}.npy" for number in range(20)]
    for name, points in zip(parts, np.array_split(blobs(), 20), strict=True):
        np.save(job.folder / name, points)
    for name in (*parts, "table.csv", "report.html"):
        (out / name).write_bytes(EARLIER)
    outputs = "output.labelled=out/", "output.table=out/table.csv", "output.report=out/report.html"
    fault = "stopped_while_naming", 0, "read"
    done = finish(job.start(*fault, "input.path=part*.npy", *outputs, ranks=ranks))
    assert "Stopped by SIGTERM" in done.stderr
    wait_until(lambda: not list(out.glob(".*")))
    assert {path.name for path in out.iterdir()} == {*parts, "table.csv", "result.h5"}
    assert EARLIER not in contents(out).values()


@pytest.mark.parametrize(
    ("fault", "stage"), [("stopped_while_locking", "survey"), ("stopped_while_unlocking", "write")]
)
def test_a_signal_leaves_no_lock(job, fault, stage):
    assert "Stopped by SIGTERM" in finish(job.start(fault, 0, stage, ranks=1)).stderr
    assert list(job.result.parent.iterdir()) == [job.result]


def test_a_private_report_is_replaced_by_a_private_one(job):
    report = job.result.with_name("report.html")
    report.touch(0o600)
    commands.succeed(job.folder, "output.overwrite=true", "output.report=out/report.html")
    assert report.stat().st_size and report.stat().st_mode & 0o777 == 0o600


def test_a_mistake_that_one_rank_alone_sees_hangs_nobody(job):
    done = job.failed(job.start("lone_mistake", 1, "read"))
    assert "only one rank sees" in error_of(done)


@pytest.mark.parametrize(("victim", "stage"), [(1, "describe"), (0, "finish")])
def test_a_killed_rank_leaves_nothing(job, victim, stage):
    done = job.failed(job.start("killed", victim, stage))
    assert "Killed" in done.stdout + done.stderr  # in the launcher's words


@linux
@pytest.mark.parametrize("ranks", [1, 2])
def test_out_of_memory(job, ranks):
    with h5py.File(job.folder / "large.h5", "w") as file:
        file.create_dataset("points", (4_000_000, 3), "f8", chunks=True)
    overrides = "input.path=large.h5", "parallel.io=all"
    done = job.failed(job.start("no_memory", ranks - 1, "read", *overrides, ranks=ranks))
    assert "Out of memory" in error_of(done) and "--check" in error_of(done)
    assert "Traceback" not in done.stderr


def test_a_job_that_cannot_fit_in_memory_is_refused_at_once(job):
    with h5py.File(job.folder / "vast.h5", "w") as file:
        file.create_dataset("points", (10**9, 60_000), "f8", chunks=(1, 1000))
    message = refusal(job.folder, "input.path=vast.h5", "output.path=new.h5", ranks=2)
    assert "of memory" in message and "more nodes" in message


@pytest.mark.slow
@pytest.mark.parametrize(
    ("victim", "stage", "io"), [(0, "write", "root"), (2, "write", "all"), (0, "finish", "all")]
)
def test_a_quota_that_stops_a_write(job, victim, stage, io):
    done = job.failed(job.start("quota", victim, stage, f"parallel.io={io}"))
    assert f"File too large: {job.result}" in error_of(done)
    assert "Traceback" not in done.stderr


def on_small_disk(job, options, *overrides):
    """Run with out/ on a private file system. What it holds at the end goes to stdout."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("private mounts are not allowed here")
    script = (
        f'mount -t tmpfs tmpfs out && printf "{EARLIER.decode()}" > out/result.h5 && '
        f'mount -o remount,{options} out && "$@"; status=$?; ls -A out; cat out/*; exit $status'
    )
    prefix = ["unshare", "-rm", "sh", "-c", script, "sh"]
    done = run(job.folder, "output.overwrite=true", *overrides, ranks=3, prefix=prefix)
    assert done.stdout.endswith(f"result.h5\n{EARLIER.decode()}") and "partial" not in done.stdout
    return done


@pytest.mark.slow
@pytest.mark.parametrize(("size", "io"), [("20k", "all"), ("20k", "root"), ("32k", "all")])
def test_a_disk_that_fills(job, size, io):
    done = on_small_disk(job, f"size={size}", f"parallel.io={io}")
    assert done.returncode not in (0, 2)
    assert f"No space left on device: {job.result}" in done.stderr


def test_a_disk_that_is_too_full_is_refused_before_the_work(job):
    done = on_small_disk(job, "size=8k")
    assert done.returncode == 2 and "Free some space" in error_of(done)
    assert "  read" not in done.stderr


def test_an_unwritable_folder_is_refused_before_the_work(job):
    done = on_small_disk(job, "ro")
    assert done.returncode == 2 and "is not writable" in error_of(done)
    assert "  read" not in done.stderr


def test_a_folder_that_cannot_be_made(job):
    assert "is not a folder" in refusal(job.folder, "output.path=points.h5/result.h5", ranks=2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("victim", "stage", "number"),
    [
        (1, "describe", signal.SIGTERM),
        (0, "finish", signal.SIGXCPU),
        (1, "write", signal.SIGHUP),
        (0, "read", signal.SIGUSR1),
    ],
)
def test_a_signal_at_a_limit(job, victim, stage, number):
    """SLURM signals every task. Here all but one are waiting inside MPI."""
    process = job.paused(victim, stage, preexec_fn=heed_signals)
    for pid in job.pids():
        os.kill(pid, number)
    assert error_of(job.failed(process)) == f"error: Stopped by {number.name}."


def test_sigterm_to_one_rank(job):
    process = job.paused(1, "describe")
    os.kill(job.pids()[2], signal.SIGTERM)
    assert "Rank 2: Stopped by SIGTERM" in error_of(job.failed(process))


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGXCPU])
@pytest.mark.parametrize("ranks", [1, 3])
def test_a_signal_to_the_launcher(job, ranks, number):
    process = job.paused(ranks - 1, "describe", ranks=ranks, preexec_fn=heed_signals)
    process.send_signal(number)
    done = job.failed(process)
    assert "Traceback" not in done.stderr
    if ranks == 1:
        assert (done.returncode, error_of(done)) == (
            128 + number,
            f"error: Stopped by {number.name}.",
        )


@linux
@pytest.mark.parametrize("name", ["SIGQUIT", "SIGALRM", "SIGRTMAX", "SIGSEGV", "SIGKILL"])
def test_no_signal_leaves_a_hidden_file(job, name):
    process = job.paused(0, "finish", ranks=1, preexec_fn=heed_signals)
    process.send_signal(number := signal.Signals[name])
    done = finish(process)
    assert list(job.result.parent.iterdir()) == [job.result]
    assert done.returncode == (-number if name in ("SIGSEGV", "SIGKILL") else 128 + number)


def test_the_second_of_two_jobs_with_one_output_is_refused_at_its_start(job):
    job.result.unlink()
    first = job.paused(0, "describe", overwrite=False)
    assert "Another job is writing" in refusal(job.folder, "method.eps=100", ranks=2)
    (job.notes / "go").touch()
    assert finish(first).returncode == 0
    assert read_result(job.result).method["eps"] == 0.3


def test_an_output_that_appears_during_the_job_is_not_replaced(job):
    job.result.unlink()
    process = job.paused(0, "finish", overwrite=False)
    job.result.write_bytes(EARLIER)
    (job.notes / "go").touch()
    done = job.failed(process)
    assert done.returncode == 2 and "made by another job" in error_of(done)


def test_a_launcher_that_starts_lone_copies(job):
    """As `srun --mpi=none` does: each copy is told of the others, but MPI finds none."""
    commands.mpirun()
    before = contents(job.folder)
    tasks = [{"SLURM_STEP_NUM_TASKS": "3", "SLURM_PROCID": str(task)} for task in range(3)]
    copies = [start(job.folder, "config.yaml", "output.overwrite=true", env=env) for env in tasks]
    first, *others = map(finish, copies)
    assert first.returncode == 2 and "srun started 3 copies" in error_of(first)
    assert [(done.returncode, done.stderr) for done in others] == [(2, "")] * 2
    assert contents(job.folder) == before


def test_the_mpirun_of_another_mpi(job):
    """Where both are installed, as with the MPICH wheel beside a system's Open MPI."""

    own = commands.is_hydra(commands.mpirun())
    found = filter(None, (shutil.which("mpirun", path=each) for each in os.get_exec_path()))
    others = [launcher for launcher in found if commands.is_hydra(launcher) != own]
    if not others:
        pytest.skip("only one MPI is installed")
    assert "does not match the MPI library" in refusal(job.folder, prefix=[others[0], "-n", "2"])


def test_ranks_with_different_arguments(job):
    second = [":", "-n", "1", sys.executable, *commands.MODULE, "config.yaml", "method.eps=2"]
    assert "different arguments" in refusal(job.folder, *second, ranks=2)


def test_a_config_that_only_rank_0_can_tell_from_an_input(job):
    (job.folder / "config.yaml").rename(job.folder / "job.cfg")
    (job.folder / "empty").mkdir()
    words = "job.cfg", "--overwrite", "parallel.io=root"
    second = [":", "-wdir", job.folder / "empty", "-n", "1", sys.executable, *commands.MODULE]
    done = finish(commands.start(job.folder, *words, *second, *words, ranks=2))
    assert done.returncode == 0, done.stderr
    assert read_result(job.result).run.ranks == 3


def test_ranks_that_do_not_see_the_input(job):
    done = job.failed(job.start("elsewhere", 1, "survey", "parallel.io=all"))
    assert done.returncode == 2 and "set parallel.io: root" in error_of(done)
    done = finish(job.start("large_and_elsewhere", "all", "survey"))
    assert done.returncode == 0 and "Rank 1 does not see the input" in done.stdout
    result = read_result(job.result)
    assert result.run.io == "root"
    assert np.array_equal(result.labels, commands.reference(blobs(), 0.3, 5)[0])


@pytest.mark.parametrize(("setting", "used"), [("root", "root"), ("auto", "all")])
def test_messages_and_writes_in_many_pieces(job, setting, used):
    done = finish(job.start("small_pieces", "all", "survey", f"parallel.io={setting}"))
    assert done.returncode == 0, done.stderr
    result = read_result(job.result)
    assert result.run.io == used
    assert np.array_equal(result.labels, commands.reference(blobs(), 0.3, 5)[0])
    assert np.array_equal(result.clusters.size, np.bincount(result.labels + 1)[1:])


@pytest.mark.parametrize(
    ("fault", "rank", "stage"),
    [("exception", 0, "report"), ("exception", 1, "draw"), ("killed", 1, "draw")],
)
def test_a_failure_in_the_report_never_costs_the_result(job, fault, rank, stage):
    done = finish(job.start(fault, rank, stage, "output.report=out/report.html", ranks=2))
    assert np.array_equal(read_result(job.result).labels, commands.reference(blobs(), 0.3, 5)[0])
    if fault == "exception":
        assert done.returncode == 0 and "report.html" not in done.stdout
        assert "warning: The result is written, but its report failed" in done.stderr
