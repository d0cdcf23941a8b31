"""What the report shows of sweeps, groups, times and halos."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from commands import blobs
from jobs import job
from pages import page_of

from mpi_cluster.reporting import write_report
from mpi_cluster.reporting.colours import Colouring
from mpi_cluster.reporting.scene import load_scene
from mpi_cluster.reporting.sections.statistics import statistics_section
from mpi_cluster.reporting.values import spans_as_texts, value_texts
from mpi_cluster.storage.result import open_result, read_result


@pytest.fixture
def result(folder):
    return folder / "out.h5"


def write(points, **columns):
    pd.DataFrame({"x": points[:, 0], "y": points[:, 1], **columns}).to_parquet("in.parquet")


def test_each_panel_has_its_own_groups_points_and_the_largest_is_one(result):
    groups = np.r_[np.arange(3000) % 40, np.full(500, 5)]
    write(blobs(3500), frame=groups)
    job("in.parquet -o out.h5 --columns x y --group frame --eps 1 --min-samples 3 input.where=x>5")
    with open_result(result) as stored:
        panels, labels = load_scene(stored)[0].panels, stored.labels[:]
    assert len(set(panels.numbers)) == 12 and {0, 5, 39} <= set(panels.numbers)
    for place, number in enumerate(panels.numbers):
        rows = (groups == number) & (labels != -2)
        points, drawn = panels.samples.of(place)
        assert np.array_equal(points, blobs(3500)[rows]) and np.array_equal(drawn, labels[rows])


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
def test_a_sweep_over_named_groups_with_times(result):
    names = np.array(["<img src=x>$a_$", "zoë"])[np.arange(600) % 2]
    times = pd.Timestamp("2024-07-01", tz="Europe/Berlin") + pd.to_timedelta(np.arange(600), "min")
    write(blobs(600), who=names, t=times)
    job(
        "in.parquet -o out.h5 --columns x y --group who --time t --time-eps 86400 "
        "--eps 1 0.001 90 --min-samples 3"
    )
    page, stored = page_of(result), read_result(result)
    assert not page.tags & {"img", "script"}
    largest = stored.clusters.size.argmax()
    rows = np.flatnonzero(stored.labels == largest)
    for text in (
        "2 groups dbscan method",
        "1 eps, the first of 3",
        "86,400 s time_eps",
        f"0.001 0 100.0% 0 0.0% 1 1 {stored.count} ",
        " 90 2 0.0% 300 50.0% 2 Groups",
        f"<img src=x>$a_$ · 300 points {stored.groups.clusters[0]} clusters",
        "first, Europe/Berlin",
        f"{names[rows[0]]} {times[rows[0]]:%F %T} {times[rows[-1]]:%F %T}",
    ):
        assert text in page.text


def test_halos_show_their_linking_lengths(result):
    with h5py.File("snap.h5", "w") as file:
        file.create_group("Header").attrs["BoxSize"] = 30
        file["PartType1/Coordinates"] = blobs(1000, 3) % 30
    job("snap.h5 -o out.h5 --method fof --linking 0.2 0.1")
    page = page_of(result)
    for text in ("0.6 eps, the linking length", "0.2 linking, the first of 2", "labels 0.1 0.3 "):
        assert text in page.text


def test_dates_have_the_digits_that_they_need():
    firsts = np.array(["2024-01-01T00:00:00.001", "2024-07-01"], "M8[ns]")
    assert value_texts(firsts[1:]) == ["2024-07-01"]
    assert spans_as_texts(firsts, firsts, "+02:00")[0][0] == "2024-01-01 02:00:00.001"
    lasts = spans_as_texts(firsts, firsts + np.timedelta64(1, "h"), "Europe/Berlin")[1]
    assert lasts == ["2024-01-01 02:00:00", "2024-07-01 03:00:00"]


def test_dates_among_the_statistics_keep_their_zone(result):
    seen = pd.Series(pd.Timestamp("2024-07-01 08:30", tz="Asia/Tokyo"), range(4))[:2].reindex(
        range(4)
    )
    write(np.array([[0, 0], [0, 1], [9, 0], [9, 1]]), seen=seen)
    job("in.parquet -o out.h5 --columns x y --eps 1 --min-samples 1 output.statistics.seen=min")
    with open_result(result) as stored:
        text = statistics_section(stored, [0, 1], Colouring(np.empty(0, int), np.empty(0, "u1")))
    assert "seen_min, Asia/Tokyo" in text and "2024-07-01 08:30:00<" in text


def test_a_moved_input_is_drawn_and_defaults_are_called_so(result):
    write(blobs(300))
    job("in.parquet -o out.h5 --method peaks method.min_cluster_size=20")
    Path("in.parquet").rename("moved.parquet")
    assert not write_report(result, Path("out.html"), moved_to=["moved.parquet"])
    text = Path("out.html").read_text()
    assert "prominence, the default" in text and "min_cluster_size, as set" in text
