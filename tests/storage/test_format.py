"""Results that a release stored must open, whole, in every later one."""

from pathlib import Path

import numpy as np
import pytest

from mpi_cluster import read_result
from mpi_cluster.reporting import write_report

FORMAT_1 = Path(__file__).parents[1] / "format-1.h5"
FORMAT_2 = FORMAT_1.with_name("format-2.h5")
FORMAT_3 = FORMAT_1.with_name("format-3.h5")
FORMAT_3_LEVELS = FORMAT_1.with_name("format-3-levels.h5")


def test_format_1_opens_whole():
    result = read_result(FORMAT_1)
    assert result.labels.tolist() == [0] * 150 + [1] * 150 + [2] * 150 + [-1]
    assert (result.version, result.count, result.noise) == ("0.1.0", 3, 1)
    assert result.core.shape == (451,) and not result.core[-1]
    assert result.clusters.size.tolist() == [150, 150, 150]
    np.testing.assert_allclose(
        result.clusters.centroid, [[0.5, 0.5], [4.5, 0.05], [0.5, 4.5]], atol=0.1
    )
    assert (result.clusters.lower < result.clusters.upper).all()
    assert result.method["eps"] == result.config["method"]["eps"] == 0.4
    assert result.automatic == ["min_samples"]
    assert len(result.found["k_distances"]) == 451
    assert result.hierarchy.linkage.shape == (2, 4)
    assert result.hierarchy.dimensions.shape == (3, 21)
    assert result.run.ranks == 2 and result.run.points.sum() == 451
    assert result.run.layout["breakpoints"].shape == (1, 2)


def test_format_2_opens_whole():
    result = read_result(FORMAT_2)
    assert result.labels.tolist() == [0, -2, 0, 1, 1, -1, -2]
    assert (result.count, result.noise, result.points) == (2, 1, 5)
    assert result.left_out == {"failing mass > 0": 1, "with a missing value": 1}
    assert result.clusters.centroid.tolist() == [[0.5, 0], [9, 0.5]]
    assert result.statistics["mass_sum"].tolist() == [4, 9]
    assert result.statistics["at_max"].astype("M8[D]").astype(str).tolist()[1] == "2024-05-05"
    assert (result.members.offsets.tolist(), result.members.ids.tolist()) == (
        [0, 2, 4],
        [0, 2, 3, 4],
    )


def test_format_3_opens_whole():
    result = read_result(FORMAT_3)
    clusters, gas = result.clusters, result.attached["PartType0"]
    assert result.labels.tolist() == [0, 0, 0, 1, 1, -1, -1, 2, 2, 2, 3, 3, 4, 4, -1, -1]
    assert result.groups.name.tolist() == ["a", "b", "long " * 100]
    assert result.groups.of_row.tolist() == [0] * 7 + [1] * 7 + [2] * 2
    assert clusters.group.tolist() == list("aabbb")
    assert (result.sweep.eps.tolist(), result.sweep.clusters.tolist()) == ([1.5, 10], [5, 2])
    assert result.sweep.labels[1].tolist() == [0] * 7 + [1] * 7 + [-1] * 2
    assert (gas.labels.tolist(), gas.members.ids.tolist()) == ([0, 3, -1], [7, 8])
    assert result.statistics["PartType0_Masses_sum"].tolist() == [0.5, 0, 0, 0.5, 0]
    assert result.members.ids.tolist() == [*range(100, 105), *range(100, 107)]
    assert clusters.area.tolist() == [0.5, 0, 0.5, 0, 0]
    assert clusters.heading.tolist() == [135, 90, 135, 90, 0]
    assert (clusters.peak_row[1], clusters.peak[1].tolist()) == (3, [8, 8, 1])
    assert clusters.so_mass.tolist() == [6.5, 4, 6, 4.5, 4]
    assert clusters.next.tolist() == [2, 3, -1, -1, -1]
    assert clusters.track.tolist() == [0, 1, 0, 1, 2]


def test_format_3_opens_whole_with_levels_of_another_key():
    result, long = read_result(FORMAT_3_LEVELS), " ".join(["long"] * 100)
    assert result.labels.tolist() == [0] * 4 + [1] * 4 + [2] * 9
    assert (result.sweep.key, result.sweep.min_cluster_size.tolist()) == (
        "min_cluster_size",
        [3, 6],
    )
    assert result.sweep.labels[1].tolist() == [0] * 8 + [1] * 9
    assert result.assigned.tolist() == [False] * 16 + [True]
    assert result.probabilities.tolist() == [1] * 16 + [0]
    assert result.condensed_tree.parent.tolist() == [-1, 0, 1, 1, 0]
    assert result.statistics["name_mode"].tolist() == [long, "n4", "n10"]
    assert result.members.ids[:3].tolist() == ["n0", long, "n2"]


@pytest.mark.parametrize(
    ("path", "count"), [(FORMAT_1, 3), (FORMAT_2, 2), (FORMAT_3, 5), (FORMAT_3_LEVELS, 3)]
)
def test_each_gets_a_report_without_its_input(tmp_path, path, count):
    assert write_report(path, tmp_path / "report.html")  # a warning that the input is gone
    assert f"{count} clusters" in (tmp_path / "report.html").read_text()
