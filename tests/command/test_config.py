import json
import re

import config_reference
import pytest
import yaml

from mpi_cluster.base import yaml_text
from mpi_cluster.command.config import load_config
from mpi_cluster.errors import UserError

PATHS = "input:\n  path: points.h5\noutput:\n  path: out/result.h5\n"
CLEAN = PATHS + "method:\n  eps: 0.001\n  min_samples: 10\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Loads text as jobs/config.yaml, from the folder above."""
    (tmp_path / "jobs").mkdir()
    monkeypatch.chdir(tmp_path)

    def load(text, *overrides):
        content = text if isinstance(text, bytes) else text.encode()
        (tmp_path / "jobs/config.yaml").write_bytes(content)
        return load_config("jobs/config.yaml", overrides)

    return load


def test_two_paths_are_a_config(load):
    config = load(PATHS + "parallel:\n")
    assert (config.method.name, config.method.metric, config.hierarchy) == ("auto", "auto", False)
    assert (config.output.overwrite, config.output.report) == (False, None)
    assert (config.parallel.io, config.parallel.threads) == ("auto", "auto")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("0.001", "1e-3"),
        CLEAN.replace("0.001", "+.1E-2"),
        CLEAN.replace("10", "010"),
        CLEAN.replace("0.001", "'0.001'").replace("10", '"10"'),
        CLEAN.replace("10", "1e1"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "   # café\n\n"),
        "---\n" + CLEAN.replace("  ", "    ").rstrip(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        json.dumps(yaml.safe_load(CLEAN)),
    ],
)
def test_ways_of_writing_one_config(load, text):
    assert load(text).to_yaml() == load(CLEAN).to_yaml()


def test_names_that_yaml_1_1_would_mangle(load):
    text = PATHS.replace("output", "  dataset: 2024-01-31\n  columns: [NO, on, 1:30, 2]\noutput")
    config = load(text + "  overwrite: Yes\nhierarchy: off\n")
    assert (config.input.dataset, config.input.columns) == ("2024-01-31", ["NO", "on", "1:30", 2])
    assert (config.output.overwrite, config.hierarchy) == (True, False)


def test_a_dumped_config_reads_back_the_same_in_either_yaml(load):
    config = load(
        CLEAN,
        "input.columns=['1e3', 'NO', '010', '09', 'null', é, 3]",
        "method.eps=1.0000000000000002e-7",
        "parallel.breakpoints={1: [2, 1e20]}",
    )
    text = config.to_yaml()
    assert load(text).to_yaml() == text
    assert yaml.safe_load(text) == yaml_text.parse(text, "text")
    assert load(text).method.eps == 1.0000000000000002e-7


def test_paths_are_relative_to_where_they_were_written(load, tmp_path, monkeypatch):
    config = load(PATHS, "output.report=see #1.html")
    assert config.input.path == str(tmp_path / "jobs/points.h5")
    assert config.output.path == str(tmp_path / "jobs/out/result.h5")
    assert config.output.report == str(tmp_path / "see #1.html")
    assert load(PATHS, "input.path=*.h5").input.path == str(tmp_path / "*.h5")
    assert load(PATHS, "input.path=[a, /b]").input.path == [str(tmp_path / "a"), "/b"]
    assert load(PATHS, "output={path: c}").output.path == str(tmp_path / "c")
    monkeypatch.setenv("HOME", "/home/someone")
    assert load(PATHS, "output.path=~/r.h5").output.path == "/home/someone/r.h5"


def test_overrides(load):
    config = load(CLEAN, "method.eps=5e-1", "hierarchy=true", "parallel.breakpoints.1=[3, 2]")
    assert (config.method.eps, config.method.min_samples, config.hierarchy) == (0.5, 10, True)
    assert config.parallel.breakpoints == {1: [2.0, 3.0]}
    assert load(CLEAN, "method={name: curd, radius: 2}").method.radius == 2
    assert load(CLEAN + 'parallel: {"breakpoints": {"0": [1]}}').parallel.breakpoints == {0: [1]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "input.path is missing"),
        ("x,y\n1,2\n", "is not a config"),
        (b"\x89HDF\r\n\x1a\n", "not UTF-8 text"),
        (CLEAN + "  eps: 2\n", "line 8: the key eps is repeated"),
        (CLEAN + "method:\n  name: dbscan\n", "line 8: the key method is repeated"),
        (CLEAN + "  min_sample: 2\n", "Unknown key method.min_sample. Did you mean min_samples?"),
        (CLEAN + "  nam: dbscan\n", "Did you mean name?"),
        (CLEAN + "  name: DBSCAN\n", "method.name must be one of auto, dbscan,"),
        (CLEAN + "  name: curd\n", "method.eps is a key of dbscan and fof, not of curd"),
        (CLEAN + "  threads: 2\n", "Did you mean parallel.threads?"),
        (CLEAN + "  hierarchy: true\n", "It belongs at the top level"),
        (CLEAN + "metric: cosine\n", "Did you mean method.metric?"),
        (CLEAN + "paralel: {}\n", "Did you mean parallel?"),
        (CLEAN + "parallel.io: all\n", "write io indented under parallel"),
        (CLEAN + "\xa0\xa0metric: cosine\n", r"Unknown key '\xa0\xa0metric'"),
        (CLEAN + "\tmetric: cosine\n", "line 8: YAML allows no tab"),
        (CLEAN + "  metric:cosine\n", "put a space after each colon"),
        (CLEAN.replace("eps: ", "eps:\xa0"), "line 6 has a non-breaking space"),
        (CLEAN.replace("0.001", ""), "method.eps has no value"),
        (PATHS + "method: curd\n", "method must be a section"),
        (CLEAN.replace("0.001", "0,001"), "not '0,001'"),
        (CLEAN.replace("0.001", "0"), "method.eps must be"),
        (CLEAN.replace("0.001", "1e999"), "method.eps must be"),
        (CLEAN.replace("10", "2.5"), "method.min_samples must be"),
        (CLEAN.replace("10", "true"), "method.min_samples must be"),
        (CLEAN.replace("points.h5", "*.h5"), "needs quotes"),
        (CLEAN.replace("points.h5", "2024"), "input.path is text, so its number needs quotes"),
        (CLEAN.replace("points.h5", "[[a], b]"), "input.path must be"),
        (CLEAN.replace("points.h5", "!!python/name:os.getcwd"), "line 2"),
        (CLEAN + "parallel: {threads: 100000}\n", "from 1 to 1024"),
        (CLEAN + "parallel: {breakpoints: [1, 2]}\n", "as in {0: [310.0]"),
        (CLEAN + "parallel: {breakpoints: {0: [.nan]}}\n", "parallel.breakpoints must be"),
        (CLEAN + "a: &a [1, 1]\nb: [*a, *a]\n", "only for a single value"),
        (CLEAN + "hierarchy: " + "[" * 2000, "cannot be read"),
    ],
    ids=lambda value: repr(value[-30:]),
)
def test_mistakes_in_the_file(load, text, message):
    with pytest.raises(UserError, match=re.escape(message)):
        load(text)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["method.eps"], "is not KEY=VALUE"),
        (["method..eps=1"], "is not KEY=VALUE"),
        (["eps=1"], "Did you mean method.eps?"),
        (["method.eps=1", "method.eps=2"], "is repeated"),
        (["method.eps.x=1"], "eps is not a section"),
        (["input.scale=[1, 2"], "The override input.scale=[1, 2"),
    ],
)
def test_mistakes_in_overrides(load, overrides, message):
    with pytest.raises(UserError, match=re.escape(message)):
        load(CLEAN, *overrides)


def test_a_missing_config(tmp_path):
    with pytest.raises(UserError, match="No such file"):
        load_config(tmp_path / "absent.yaml")


def test_the_reference_page_is_current():
    page = config_reference.PAGE.read_text()
    assert config_reference.refreshed(page) == page, "run scripts/config_reference.py"
    assert "| `min_samples` |" in page
