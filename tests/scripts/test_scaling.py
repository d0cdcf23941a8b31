"""scripts/scaling.py on this machine. Times are made up wherever a test depends on them."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from commands import ROOT, blobs, error_of, finish, mpirun, start, write_job, write_points
from sources import read_rows

from mpi_cluster.command.config import load_config
from mpi_cluster.scaling.measures import Case, Measurement, by_study, disagreeing
from mpi_cluster.scaling.tables import study_text
from mpi_cluster.scaling.tiling import tiled
from mpi_cluster.scaling.trials import Campaign, Trial, prepare
from mpi_cluster.tables.source import Source


def scaling(folder, *arguments):
    program = [ROOT / "scripts" / "scaling.py", "config.yaml", "-o", "study", "--repeats", 1]
    return finish(start(folder, *arguments, program=program))


def runs(folder):
    with (folder / "study" / "runs.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_every_study_is_measured_and_drawn(tmp_path):
    write_job(tmp_path, blobs(), eps=0.3, min_samples=5)
    studies = ["--weak", "--sizes", "1e3", "--eps", 100, "--min-samples", 5000]
    done = scaling(tmp_path, "--ranks", 2, 1, "--mpirun", mpirun(), *studies)
    assert done.returncode == 0, done.stderr
    rows = {(row["study"], row["ranks"]): row for row in runs(tmp_path)}
    assert len(rows) == 10
    assert rows["strong", "1"]["labels"] == rows["strong", "2"]["labels"]
    assert [rows[study, "2"]["points"] for study in ("weak", "points")] == ["6000", "1000"]
    assert [rows[study, "2"]["clusters"] for study in ("eps", "min_samples")] == ["1", "0"]
    drawn = {path.stem for path in tmp_path.glob("study/*.png")}
    assert drawn == {"strong", "weak", "points", "eps", "min_samples"}
    assert (tmp_path / "study" / "tables.md").read_text() in done.stdout
    assert list(tmp_path.rglob("*.h5")) == [tmp_path / "points.h5"]


def test_a_failed_job_does_not_lose_the_others(tmp_path):
    write_job(tmp_path, blobs(), eps=0.3, min_samples=5)
    runner = tmp_path / "launcher"
    runner.write_text('#!/bin/sh\n[ $2 = 1 ] && echo "no slots" && exit 1\nshift 2\nexec "$@"\n')
    runner.chmod(0o755)
    done = scaling(tmp_path, "--ranks", 1, 2, "--mpirun", runner)
    assert done.returncode == 1
    assert "failed: no slots" in done.stderr
    assert [row["status"] for row in runs(tmp_path)] == ["failed", "ok"]
    assert (tmp_path / "study" / "strong.png").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--eps", -1], "method.eps"),
        (["--weak", "method.metric=cosine"], "flat"),
        (["-o", "."], "not empty"),
        (["--weak", "input.scale=standard"], "standard deviations"),
        (["method.time_eps=1"], "time_eps needs"),
    ],
)
def test_mistakes_are_refused_before_any_job(tmp_path, arguments, words):
    write_job(tmp_path, blobs(), eps=0.3, min_samples=5)
    done = scaling(tmp_path, "--ranks", 1, "--mpirun", "true", *arguments)
    assert done.returncode == 2
    assert words in error_of(done)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["config.yaml", "points.h5"]


def test_tiling_keeps_the_density_and_the_weights(tmp_path):
    write_job(tmp_path, [[0, 0], [1, 5], [3, 1], [4, 2]], {"dataset": "points", "weights": "w"})
    write_points(tmp_path / "points.h5", [1, 2, 3, 4], "w")
    config = load_config(tmp_path / "config.yaml")
    larger = Source.survey(tiled(config, Source.survey(config.input), 10, tmp_path).input)
    points, weights = read_rows(larger, 0, larger.rows)
    original = [(0, 0, 1), (1, 5, 2), (3, 1, 3), (4, 2, 4)]
    copies = [(x + 4, y, w) for x, y, w in original] + [(x, y + 5, w) for x, y, w in original[:2]]
    assert sorted(map(tuple, np.c_[points, weights])) == sorted(original + copies)


def outcomes_of(study, seconds_by_count):
    outcomes = {}
    for count, times in seconds_by_count.items():
        for repeat, seconds in enumerate(times):
            stages, sent = {"read": 1.0, "link": seconds - 1}, (count > 1) * 625_000_000
            measure = Measurement(count, 1, 9, 3, "same", stages, 8 / count, sent, 0)
            outcomes[Trial(study, None, count, repeat, Path())] = measure
    return outcomes


def table_rows(study, cores):
    cases = by_study(outcomes_of(study, {1: [8, 30, 7], 4: [5, 4, 6]}))[study]
    text = study_text(cases, "ranks", cores).replace(" ", "")
    return [line.split("|")[1:-1] for line in text.splitlines() if line.startswith("|4")]


def test_tables_hold_medians_and_keep_projections_apart():
    measured = ["9", "5.000", "4.000to6.000", "62%", "1.60", "40%", "3"]
    assert table_rows("strong", cores=4) == [["4", *measured]]
    projected = ["4", "2.000", "625.0", "2.500", "3.20", "80%"]
    assert table_rows("strong", cores=2) == [["4*", *measured], projected]
    assert table_rows("weak", cores=4)[0][5:7] == ["6.40", "160%"]


def test_each_size_has_its_own_speedup():
    outcomes = {
        replace(trial, value=size): measure
        for size, times in {10: {1: [2], 4: [2]}, 1000: {1: [9], 4: [3]}}.items()
        for trial, measure in outcomes_of("points", times).items()
    }
    lines = study_text(by_study(outcomes)["points"], "ranks", 4).splitlines()[4:]
    assert [float(line.split("|")[6]) for line in lines] == [1, 1, 1, 3]


@pytest.mark.parametrize(("study", "faults"), [("strong", 1), ("weak", 0)])
def test_labels_must_agree_where_the_points_do(study, faults):
    outcomes = outcomes_of(study, {1: [2], 2: [2]})
    last = list(outcomes)[-1]
    outcomes[last] = replace(outcomes[last], labels="other")
    assert disagreeing(outcomes) == [last] * faults


@pytest.mark.parametrize(("times", "median"), [([1, 4], 2.5), ([1, 2, 9], 2)])
def test_the_median_of_two_runs_is_their_mean(times, median):
    runs = [Measurement(1, 1, 10, 1, "", {"link": each}, 2 * each, 0, 0) for each in times]
    middle = Case("strong", None, 1, runs).median
    assert (middle.seconds, middle.cpu_seconds) == (median, 2 * median)


def test_trials_keep_the_scale_of_angles(folder):
    np.save("in.npy", blobs(50) * 1e7)
    Path("job.yaml").write_text(
        "input: {path: in.npy, scale: [1e-7, 1e-7]}\nmethod: {metric: geographic, eps: 9}"
    )
    sweeps = {"points": [], "eps": [5], "min_samples": []}
    trials = prepare(Campaign("job.yaml", [], [1], 1, 1, False, sweeps, Path("study")))
    assert [load_config(it.file(".yaml")).input.scale for it in trials] == [[1e-7, 1e-7]] * 2
