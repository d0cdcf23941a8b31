"""The mpi-cluster command, and the options that stand for overrides."""

import shlex
from pathlib import Path

import pytest
from commands import ROOT, error_of, finish, start

from mpi_cluster.base.exits import print_error, print_warning
from mpi_cluster.base.wording import aligned
from mpi_cluster.command.arguments import parse_arguments
from mpi_cluster.command.config import load_config
from mpi_cluster.errors import UserError

COMMAND = ("-m", "mpi_cluster")


def config_of(line):
    arguments = parse_arguments(shlex.split(line), "run")
    return load_config(arguments.config, arguments.overrides)


def test_overrides_may_follow_any_option_and_names_stay_text(folder):
    Path("year=2024").mkdir()
    config = config_of(
        "'a #1.csv' year=2024 -o out/ --columns NO 007 2 'x: [m]' method.min_samples=3 --eps 1e-3 "
        "--where 'a > 1' --where 'b in [1, 2]' input.decimal=,"
    )
    assert config.input.path == [str(folder / name) for name in ("a #1.csv", "year=2024")]
    assert config.input.columns == ["NO", "007", 2, "x: [m]"]
    assert (config.input.where, config.input.decimal) == (["a > 1", "b in [1, 2]"], ",")
    assert (config.method.eps, config.method.min_samples) == (0.001, 3)
    assert config.output.labelled_is_folder and config.output.path is None


def test_options_override_a_config_of_any_name(tmp_path):
    (tmp_path / "job").write_text("input:\n  path: a.h5\noutput: {path: b.h5}\nmethod: {eps: 1}")
    config = config_of(f"{tmp_path}/job --eps 2 -o /c.h5")
    assert (config.input.path, config.output.path) == (str(tmp_path / "a.h5"), "/c.h5")
    assert config.method.eps == 2


@pytest.mark.parametrize("arguments", [[], ["cluster"]])
def test_a_wrong_command_is_one_message(arguments):
    done = finish(start(None, *arguments, program=COMMAND))
    assert done.returncode == 2 and "run, predict, report, explore, convert" in error_of(done)


def test_sbatch_prints_the_batch_script():
    done = finish(start(None, "sbatch", program=COMMAND))
    assert done.stdout == (ROOT / "slurm" / "run.sbatch").read_text()


def test_blas_threads_can_be_limited_before_numpy_loads():
    code = "import sys, mpi_cluster.predict; sys.exit('numpy' in sys.modules)"
    assert finish(start(None, program=("-c", code))).returncode == 0


@pytest.mark.parametrize("value", ["!!timestamp x", "!!float ''"])
def test_a_tag_with_no_such_value_is_a_mistake(value):
    with pytest.raises(UserError, match="cannot be read"):
        load_config(None, [f"method.eps={value}"])


def test_no_name_can_command_the_terminal(capsys):
    name = "\x1b]0;title\x07"
    print_error(name)
    print_warning(name)
    text = capsys.readouterr().err + aligned([("note", name)])
    assert text.count(r"\x1b]0;title\x07") == 3 and "\x1b" not in text
