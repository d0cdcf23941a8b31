import errno
import fcntl
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from threading import Barrier

import h5py
import numpy as np
import pytest
from commands import ROOT, contents

from mpi_cluster import read_result
from mpi_cluster.errors import UserError
from mpi_cluster.storage import atomic
from mpi_cluster.storage.atomic import creating
from mpi_cluster.storage.places import check_place
from mpi_cluster.storage.writer import FileSkeleton, write_at


@pytest.fixture(params=["full", "without locks or hard links"])
def file_system(request, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOTSUP, "Operation not supported")

    if request.param != "full":
        monkeypatch.setattr(fcntl, "flock", unsupported)
        monkeypatch.setattr(Path, "hardlink_to", unsupported)


@pytest.mark.parametrize("name", ["a/b/result.h5", "[*].h5", "é" * 125 + ".h5"])
def test_a_file_appears_only_when_whole(tmp_path, file_system, name):
    path = tmp_path / name
    with creating(path, overwrite=False) as draft:
        draft.write_text("whole")
        assert not path.exists()
    assert path.read_text() == "whole" and list(path.parent.iterdir()) == [path]


def test_a_failure_leaves_nothing(tmp_path, file_system):
    with pytest.raises(KeyError), creating(tmp_path / "a/b/result.h5", overwrite=False) as draft:
        draft.write_text("half")
        raise KeyError
    assert list(tmp_path.iterdir()) == []


def test_a_file_made_meanwhile_is_kept(tmp_path, file_system):
    path = tmp_path / "result.h5"
    with pytest.raises(UserError, match="another job"), creating(path, overwrite=False) as draft:
        draft.write_text("ours")
        path.write_text("theirs")
    assert path.read_text() == "theirs" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("overwrite", [True, False])
@pytest.mark.parametrize("failing", range(4))
def test_files_that_cannot_all_be_named_are_all_taken_back(folder, monkeypatch, overwrite, failing):
    Path("parts").mkdir()
    for name in ("table", "parts/a", "report") if overwrite else ():
        Path(name).write_text("old")
    before = contents(folder)
    with pytest.raises(OSError, match="broken"), ExitStack() as cleanup:
        publication = atomic.Publication(cleanup, overwrite)
        publication.withdraw(Path("report"))
        drafts = [publication.file(Path(name)) for name in ("table", "result")]
        drafts += publication.files(Path("parts"), [Path("parts/a"), Path("parts/b")])
        for draft in drafts:
            draft.write_text("new")
        for name in ("replace", "rename", "link"):
            monkeypatch.setattr(os, name, partial(unless, drafts[failing], getattr(os, name)))
        publication.publish()
    assert contents(folder) == before


def unless(broken, move, source, target):
    if Path(source) == broken:
        raise OSError("broken")
    move(source, target)


def test_of_many_that_finish_at_once_one_wins(tmp_path, file_system):
    def finish(target, number, together):
        draft = tmp_path / f"draft{number}"
        draft.unlink(missing_ok=True)
        draft.write_text(str(number))
        together.wait()
        try:
            return atomic._name_if_free(draft, target)
        except UserError:
            return False

    with ThreadPoolExecutor(4) as pool:
        for attempt in range(30):
            target = tmp_path / f"result{attempt}"
            won = list(pool.map(finish, [target] * 4, range(4), [Barrier(4)] * 4))
            assert won.count(True) == 1 and target.read_text() == str(won.index(True))


def test_overwriting_follows_a_link_and_keeps_the_mode(tmp_path):
    real, link = tmp_path / "real.h5", tmp_path / "link.h5"
    real.touch(0o600)
    link.symlink_to(real)
    with creating(link, overwrite=True) as draft:
        draft.write_text("new")
    assert link.is_symlink() and real.read_text() == "new" and real.stat().st_mode & 0o777 == 0o600


def test_only_a_regular_file_is_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(UserError, match="folder or a device"):
        check_place(tmp_path / "pipe", overwrite=True)


def test_only_abandoned_drafts_are_removed(tmp_path):
    here = os.uname().nodename
    gone = [f".r.h5.{here}.1.partial.h5", ".r.h5.far.2.partial.h5"]
    kept = [".r.h5.far.3.partial.h5", f".r.h5.old.h5.{here}.4.partial.h5", "r.h5"]
    for name in gone + kept:
        (tmp_path / name).touch()
    os.utime(tmp_path / gone[1], (0, 0))
    with creating(tmp_path / "r.h5", overwrite=True) as draft:
        draft.touch()
    assert {path.name for path in tmp_path.iterdir()} == set(kept)


def test_an_outline_leaves_gaps_past_32_bits(tmp_path):
    path, rows = tmp_path / "sparse.h5", 2**31 + 8
    path.touch()
    with FileSkeleton() as skeleton:
        offset = skeleton.reserve("labels", (rows,), np.dtype(np.int32))
        skeleton.extend(path)
        write_at(path, [(offset + 4 * (rows - 2), np.array([7, 8], np.int32))])
        skeleton.add("run", {"notes": ["é", "bad \udcff"], **{f"d{n}": [""] for n in range(300)}})
        skeleton.save(path)
    with h5py.File(path) as file:
        assert file["labels"][-3:].tolist() == [0, 7, 8] and len(file["run"]) == 301
        assert file["run/notes"].asstr()[()].tolist() == ["é", "bad \\udcff"]
    path.unlink()


def test_reading_what_is_not_a_result(tmp_path):
    path = tmp_path / "file.h5"
    with pytest.raises(UserError, match="No such file"):
        read_result(path)
    path.write_text("text")
    with pytest.raises(UserError, match="not HDF5"):
        read_result(path)
    with h5py.File(path, "w") as file:
        file["labels"] = file["run"] = [0]
    with pytest.raises(UserError, match="not a result"):
        read_result(path)
    with h5py.File(path, "a") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(UserError, match="Upgrade"):
        read_result(path)


@pytest.mark.parametrize(
    "settings",
    [{}, {"mode": "r+"}, {"locking": True}, {"locking": "best-effort"}, {"swmr": True}],
    ids=str,
)
def test_reading_a_result_that_h5py_has_open(tmp_path, settings):
    path = shutil.copy(ROOT / "tests" / "format-1.h5", tmp_path)
    with h5py.File(path, **settings) as file:
        labels = file["labels"]
        assert read_result(path).labels.tolist() == labels[()].tolist()
