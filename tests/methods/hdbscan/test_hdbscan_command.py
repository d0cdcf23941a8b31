import numpy as np
import pytest
from commands import blobs, each_layout, refusal, succeed, write_job

from mpi_cluster import HDBSCAN, read_result


@each_layout
def test_the_result_has_the_estimators_labels_scores_and_tree(tmp_path, ranks, io):
    path = write_job(tmp_path, blobs(), name="hdbscan", min_cluster_size=20, min_samples=7)
    succeed(tmp_path, f"parallel.io={io}", "output.report=report.html", ranks=ranks)
    result, model = read_result(path), HDBSCAN(20, 7).fit(blobs())
    assert np.array_equal(result.labels, model.labels_)
    assert np.array_equal(result.probabilities, model.probabilities_)
    assert np.array_equal(result.outlier_scores, model.outlier_scores_)
    tree = result.condensed_tree
    assert np.array_equal(tree.parent[1:] + 3000, model.condensed_tree_["parent"][3000:])
    selected = np.argsort(tree.label)[-result.count :]
    assert np.array_equal(tree.size[selected], result.clusters.size)
    assert f"A tree of {len(tree.size)} clusters" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("rows", [0, 1, 4])
def test_too_few_points_are_noise(tmp_path, rows):
    path = write_job(tmp_path, blobs(rows), name="hdbscan")
    done = succeed(tmp_path, "output.report=report.html", ranks=2)
    assert read_result(path).labels.tolist() == [-1] * rows
    assert read_result(path).probabilities.tolist() == [0] * rows and "failed" not in done.stderr


def test_a_bad_key_is_one_message(tmp_path):
    write_job(tmp_path, blobs(), name="hdbscan", min_cluster_size=1)
    assert "method.min_cluster_size must be a whole number of at least 2" in refusal(tmp_path)
