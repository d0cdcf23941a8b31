"""Results that a release stored must open, whole, in every later one."""

from pathlib import Path

import numpy as np
import pytest

from mpi_cluster import read_result
from mpi_cluster.reporting import write_report

STORED = Path(__file__).parents[1]  # never regenerate these files


def test_format_1_opens_whole():
    result = read_result(STORED / "format-1.h5")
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


def test_format_1_opens_whole_with_hdbscan_s_tree():
    result = read_result(STORED / "format-1-hdbscan.h5")  # of 0, 1, 2, 3, 20, 21, 22, 23 and 90
    tree = result.condensed_tree
    assert result.labels.tolist() == [0] * 4 + [1] * 4 + [-1]
    assert result.probabilities.tolist() == [1] * 8 + [0]
    np.testing.assert_allclose(result.outlier_scores, [0] * 8 + [1 - 1 / 67])
    assert tree.parent.tolist() == [-1, 0, 0] and tree.label.tolist() == [-1, 0, 1]
    assert (tree.birth.tolist(), tree.death.tolist()) == ([np.inf, 17, 17], [17, 1, 1])
    np.testing.assert_allclose(tree.stability[1:], tree.size[1:] * (1 - 1 / 17))


def test_format_2_opens_whole():
    result = read_result(STORED / "format-2.h5")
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


def test_format_2_opens_whole_with_groups_a_sweep_and_attached_particles():
    result = read_result(STORED / "format-2-halos.h5")
    sweep, gas = result.sweep, result.attached["PartType0"]
    assert result.labels.tolist() == [0, 0, 0, 1, 1, -1, 2, 2, 2, 3, 3, -1]
    assert result.groups.name[result.groups.of_row].tolist() == [3] * 6 + [7] * 6
    assert result.clusters.group.tolist() == [3, 3, 7, 7]
    assert (sweep.key, sweep.linking.tolist()) == ("linking", [0.14, 0.88])
    np.testing.assert_allclose(sweep.eps, sweep.linking * 20 / 6 ** (1 / 3))
    assert sweep.labels[1].tolist() == [0] * 5 + [-1] + [1] * 5 + [-1]
    assert (gas.labels.tolist(), gas.members.ids.tolist()) == ([0, 3, -1], [7, 8])
    assert result.statistics["PartType0_Masses_sum"].tolist() == [0.5, 0, 0, 0.5]


def test_format_2_opens_whole_with_names_and_times():
    result = read_result(STORED / "format-2-times.h5")
    clusters = result.clusters
    assert result.labels.tolist() == [0, 0, -1, -1, 1, 1]
    assert result.groups.name.tolist() == clusters.group.tolist() == ["Zoë", "ann"]
    assert (clusters.first_time[0], result.time_zone) == (np.datetime64("2024-05-17T06"), "+02:00")
    assert ((clusters.last_time - clusters.first_time) / np.timedelta64(1, "m")).tolist() == [
        10,
        15,
    ]


def test_format_3_opens_whole():
    result = read_result(STORED / "format-3.h5")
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
    result, long = read_result(STORED / "format-3-levels.h5"), " ".join(["long"] * 100)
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


@pytest.mark.parametrize("path", sorted(STORED.glob("format-*.h5")), ids=lambda path: path.stem)
def test_each_gets_a_report_without_its_input(tmp_path, path):
    assert write_report(path, tmp_path / "report.html")  # a warning that the input is gone
    assert f"{read_result(path).count} clusters" in (tmp_path / "report.html").read_text()
