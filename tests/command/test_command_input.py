"""What the main command says of an input that is not what it seems, on one rank and on several."""

import h5py
import numpy as np
import pytest
from commands import blobs, each_layout, error_of, refusal, run, succeed, write_job
from sources import annotate, save

from mpi_cluster.command.config import load_config
from mpi_cluster.command.plan import Plan
from mpi_cluster.errors import UserError
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space


def plan_of(folder, *overrides):
    config = str(folder / "config.yaml")
    return Plan.survey(load_config(config, overrides), config, 1)


@each_layout
def test_the_first_missing_row_is_named(tmp_path, ranks, io):
    with h5py.File(tmp_path / "points.h5", "w") as file:
        points = file.create_dataset("points", (10_000, 2), "f8", chunks=True)
        points[:4000], points[9000:] = blobs(4000), -999
        points.attrs["valid_min"] = -100
    write_job(tmp_path, eps=0.3, min_samples=5)
    assert "Row 4000 (counting" in refusal(tmp_path, f"parallel.io={io}", ranks=ranks)


def test_check_plans_for_unwritten_rows_and_then_refuses_them(tmp_path):
    with h5py.File(tmp_path / "points.h5", "w") as file:
        file.create_dataset("points", (10_000, 2), "f8")
    write_job(tmp_path, eps=0.3, min_samples=5)
    done = run(tmp_path, "--check")
    assert done.returncode == 2 and "10,000" in done.stdout and "in order" not in done.stdout
    assert "Row 0 " in error_of(done)


@pytest.mark.parametrize("ranks", [1, 3])
def test_a_box_that_the_header_contradicts(tmp_path, ranks):
    points = np.random.default_rng(0).uniform(0, 50_000, (999, 3))
    annotate(save(tmp_path / "points.h5", PartType1__Coordinates=points), "Header", BoxSize=50_000)
    write_job(tmp_path, eps=100, min_samples=2)
    assert "BoxSize is 50000" in refusal(tmp_path, "method.periodic=25000", ranks=ranks)
    assert "taken as open" in succeed(tmp_path, ranks=ranks).stdout


@pytest.mark.parametrize(
    ("period", "span", "refused"),
    [
        (50, 51, False),
        (48, 50, True),
        (100, 50, True),
        (25, 35, True),
        (0.05, 0.05, False),
        (50_000, 2000, False),
        (np.inf, 50, False),
    ],
)
def test_a_box_of_50_may_be_in_another_unit(period, span, refused):
    space, cloud = Space(periods=(period,)), Cloud.of(np.array([[0.0], [span]]))
    try:
        space.check_box([50], cloud)
    except UserError:
        assert refused
    else:
        assert not refused


def test_degrees_on_a_plane_draw_a_warning(tmp_path):
    save(tmp_path / "points.h5", lat=[52.0, 52.1], lon=[13.0, 13.1], plate=[1.0, 2.0])
    write_job(tmp_path, None, {"columns": ["lat", "lon"]}, eps=150, min_samples=2)
    assert plan_of(tmp_path, "method.metric=geographic").warnings == []
    assert plan_of(tmp_path, "input.columns=[plate, lon]").warnings == []
    assert (
        succeed(tmp_path, "method.metric=euclidean", ranks=3).stderr.count("use metric geographic")
        == 1
    )


@pytest.mark.parametrize("name", ["labels.csv", "labels.PARQUET", "labels.laz", "labels.npy"])
def test_hdf5_is_not_written_under_another_format_s_name(tmp_path, name):
    write_job(tmp_path, blobs(10))
    with pytest.raises(UserError, match=r"End it in \.h5"):
        plan_of(tmp_path, f"output.path={tmp_path / name}")
