"""scripts/reproduce.py: what it finds of each paper, and how it says so."""

import re

import numpy as np
import pytest
import reproduce
from commands import ROOT, finish, start
from experiments import Row, af_dbscan

TIMED = "Time against|Ten times"  # these verdicts depend on the machine
# The experiments that the manual lists as not reproduced.
MISSES = {
    "af_dbscan": ".*AF-DBSCAN's|(iris|cmc).*I-DBSCAN's|(wine|cmc): MinPts|Expansion|Work saved",
    "curd": "DS1, the paper's settings",
    "fcho": "cluto-t8-8k: first clusters",
}


@pytest.mark.slow
@pytest.mark.parametrize("paper", reproduce.PAPERS)
def test_each_paper_reproduces_but_for_its_known_misses(datasets, paper):
    program = [ROOT / "scripts" / "reproduce.py", "--papers", paper, "--data", datasets]
    done = finish(start(None, program=program))
    assert done.returncode == 0, done.stderr
    rows = [line[2:].split(" | ") for line in done.stdout.splitlines() if line.startswith("| ")]
    found = {row[0]: row[3] for row in rows}
    excused = "|".join(filter(None, [TIMED, MISSES.get(paper)]))
    missed = [name for name, verdict in found.items() if verdict == "**no**"]
    assert "yes" in found.values() and [it for it in missed if not re.match(excused, it)] == []


def test_an_experiment_without_its_data_is_not_run():
    rows = [row for row in af_dbscan.run(None) if row.reproduced is None]
    assert [row.remark for row in rows] == [f"needs labelled/{it}.h5" for it in af_dbscan.TABLE]


def test_the_table_gives_each_verdict():
    rows = [Row("a", "1", "1", True), Row("b", "1", "2", False, "why"), Row("c", "1", "", None)]
    assert reproduce.table(rows).splitlines()[2:] == [
        "| a | 1 | 1 | yes |  |",
        "| b | 1 | 2 | **no** | why |",
        "| c | 1 |  | not run |  |",
    ]


def test_f_measure_counts_noise_as_no_cluster():
    truth, labels = np.array([0, 0, 0, 1]), np.array([0, 0, -1, -1])
    assert af_dbscan.f_measure(truth, labels) == pytest.approx(0.75 * 0.8)
