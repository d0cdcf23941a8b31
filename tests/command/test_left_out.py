"""Rows that a job leaves out, and the statistics and members of the others."""

import math
from pathlib import Path

import h5py
import numpy as np
import pytest
from commands import blobs, reference
from jobs import job
from sources import save

from mpi_cluster import read_result
from mpi_cluster.errors import UserError
from mpi_cluster.methods import METHODS
from mpi_cluster.pipeline import cluster

POINTS = blobs(1500)
RNG = np.random.default_rng(3)
KIND = RNG.integers(0, 5, 1500)
FIT = "--dataset points --eps 0.4 --min-samples 5"


@pytest.fixture
def shared(comm, shared_folder):
    """Writes in.h5 on rank 0."""
    return lambda **datasets: comm.rank == 0 and save("in.h5", **datasets)


@pytest.mark.parametrize("method", METHODS)
def test_rows_left_out_keep_their_place_and_change_no_other(comm, shared, method):
    points = POINTS.copy()
    points[[3, 700]] = np.nan
    meets = ~np.isin(KIND, [1, 2]) & ~(points[:, 1] <= 3)
    kept = meets & np.isfinite(points[:, 0])
    shared(points=points, kind=KIND, only=points[kept])
    fit = f"--method {method} method.min_cluster_size=5" + " method.periodic=40" * (method == "fof")
    where = "--where 'kind not in [1, 2]' --where '1 > 3' input.missing=skip"
    job(f"in.h5 --dataset points -o some.h5 {fit} {where}", comm)
    job(f"in.h5 --dataset only -o only.h5 {fit}", comm)
    some, only = read_result("some.h5"), read_result("only.h5")
    assert np.array_equal(some.labels[kept], only.labels) and (some.labels[~kept] == -2).all()
    assert (some.noise, some.points) == (only.noise, kept.sum())
    assert some.left_out["failing kind not in [1, 2]"] == np.isin(KIND, [1, 2]).sum()
    assert some.left_out["with a missing value"] == (meets & ~kept).sum() > 0
    for scores in (some.core, some.probabilities, some.outlier_scores):
        assert scores is None or (len(scores) == 1500 and not scores[~kept].any())


def test_a_missing_value_is_refused_unless_a_condition_rules_its_row_out(comm, shared):
    points, valid = POINTS.copy(), np.ones(1500)
    points[[5, 1400]], valid[5] = np.nan, 0
    shared(points=points, valid=valid)
    with pytest.raises(UserError, match=r"Row 1400 .* input\.missing: skip"):
        job(f"in.h5 -o out.h5 {FIT} --where 'valid == 1'", comm)
    extras = "'output.statistics={valid: [mean, min]}' output.average_by=valid output.members=true"
    line = f"in.h5 -o out.h5 --table t.csv {FIT} {extras} --where 'valid > 1'"
    assert "0 clusters" in job(line, comm)
    assert set(read_result("out.h5").labels) == {-2}
    assert Path("t.csv").read_text().count("\n") == 1


def test_a_method_refuses_a_row_by_its_number_in_the_input(comm, shared):
    points = POINTS.copy()
    points[:900:2], points[1400] = np.nan, 95
    shared(points=points)
    with pytest.raises(UserError, match="Row 1400 has latitude 95"):
        job(f"in.h5 -o out.h5 {FIT} --metric geographic input.missing=skip", comm)


def test_statistics_and_members_are_exact_on_any_ranks(comm, shared):
    mass, ids = 10 ** RNG.uniform(-6, 6, 1500), 2**62 + RNG.permutation(1500)
    mass, ids, speed = comm.broadcast((mass, ids, RNG.normal(1e9, 1, (1500, 3))))
    gappy = np.where(KIND == 3, np.nan, POINTS[:, 0]).astype("f4")
    shared(points=POINTS, kind=KIND, mass=mass, ids=ids, g__speed=speed, gappy=gappy)
    wanted = "{mass: sum, /g/speed: [mean, std], ids: [min, max], kind: sum, gappy: [sum, max]}"
    line = f"in.h5 {FIT} --where 'kind != 0' 'output.statistics={wanted}' output.average_by=mass"
    summary = job(f"{line} -o out.h5 output.members=ids parallel.threads=2", comm)
    assert f"pass over {(KIND == 3).sum()} rows with no gappy" in summary
    job(f"{line} -o alone{comm.rank}.h5 output.members=true")
    result, alone = read_result("out.h5"), read_result(f"alone{comm.rank}.h5")
    found, offsets = result.statistics, result.members.offsets
    assert np.array_equal(result.labels[KIND != 0], reference(POINTS[KIND != 0], 0.4, 5)[0])
    assert all(found[name].tobytes() == alone.statistics[name].tobytes() for name in found)
    assert len(offsets) == result.count + 1 > 10
    for label in range(result.count):
        rows, span = np.flatnonzero(result.labels == label), slice(*offsets[label : label + 2])
        assert np.array_equal(result.members.ids[span], ids[rows])
        assert np.array_equal(alone.members.ids[span], rows)
        assert found["mass_sum"][label] == pytest.approx(math.fsum(mass[rows]), rel=1e-15)
        mean = np.average(speed[rows] - 1e9, 0, mass[rows])
        spread = np.average((speed[rows] - 1e9 - mean) ** 2, 0, mass[rows]) ** 0.5
        np.testing.assert_allclose(found["speed_mean"][label], mean + 1e9, rtol=1e-15)
        np.testing.assert_allclose(found["speed_std"][label], spread, rtol=1e-6)
        assert (found["ids_min"][label], found["ids_max"][label]) == (
            min(ids[rows]),
            max(ids[rows]),
        )
        assert found["kind_sum"][label] == KIND[rows].sum() and found["kind_sum"].dtype == np.int64
        assert found["gappy_max"][label] == np.nanmax(gappy[rows])
        assert found["gappy_sum"][label] == pytest.approx(np.nansum(gappy[rows], dtype=float))


def test_a_mean_of_the_coordinates_is_right_across_a_periodic_edge(comm, shared):
    shared(points=[[9.9, 5], [0.3, 5], [5, 5]], mass=[1, 3, 1])
    line = "in.h5 -o out.h5 --dataset points --eps 1 --min-samples 2 method.periodic=10"
    job(f"{line} 'output.statistics={{points: [mean, std]}}' output.average_by=mass", comm)
    found = read_result("out.h5").statistics
    np.testing.assert_allclose(found["points_mean"], [[0.2, 5]])
    np.testing.assert_allclose(found["points_std"], [[0.03**0.5, 0]])


def test_dates_are_compared_as_dates(folder):
    Path("in.csv").write_text("x,y,at\n0,0,2024-05-16\n0,0,2024-05-17 08:30\n0,0,\n")
    line = "in.csv -o out.h5 --eps 1 --min-samples 1 input.missing=skip"
    job(f"{line} --where 'at >= 2024-05-17'")
    assert read_result("out.h5").labels.tolist() == [-2, 0, -2]
    with pytest.raises(UserError, match="holds dates"):
        job(f"{line} --where 'at >= 2024'")


def test_a_job_that_the_first_release_could_do_is_stored_in_its_format(folder):
    save("in.h5", points=POINTS)
    for version, more in ((1, "--table t.csv"), (2, "--where '0 > 5'")):
        job(f"in.h5 -o {version}.h5 {FIT} {more}")
        with h5py.File(f"{version}.h5") as file:
            assert file.attrs["format_version"] == version
    first = {"path", "dataset", "columns", "transpose", "scale", "weights"}
    assert set(read_result("1.h5").config["input"]) == first


def test_statistics_are_not_taken_from_an_input_that_has_changed(folder, monkeypatch):
    def edit_first(*arguments):
        with h5py.File("in.h5", "r+") as file:
            file["kind"][:] = KIND[::-1]
        return cluster(*arguments)

    save("in.h5", points=POINTS, kind=KIND)
    monkeypatch.setattr("mpi_cluster.pipeline.cluster", edit_first)
    with pytest.raises(UserError, match="changed while the job ran"):
        job(f"in.h5 -o out.h5 {FIT} output.statistics.kind=sum")
    assert not Path("out.h5").exists()
