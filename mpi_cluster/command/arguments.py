"""From the arguments of `run` and `predict` to a config's name and its overrides.

Nothing here may load NumPy, since `run.py` has yet to limit its BLAS threads.
"""

import json
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mpi_cluster.base.command_line import index_or_name
from mpi_cluster.command.options import OPTIONS, job_parser

CONFIG_SUFFIXES = (".yaml", ".yml", ".json")
INPUT_SECTION = re.compile(rb"""(?m)^(\xef\xbb\xbf|\xff\xfe|[{ ]*)["']?input["']?: *([{#\r]|$)""")
LISTED_NUMBER = re.compile(r"-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?,?")
OVERRIDE = re.compile(r"\s*(hierarchy|input|output|method|parallel|\w+\.\w+)(\.\w+)*\s*=")


@dataclass(frozen=True)
class EarlierJob:
    """The one that `predict` follows."""

    result: str
    moved_to: list[str]  # its input, if that is no longer where it was


@dataclass(frozen=True)
class Arguments:
    typed: list[str]  # for ranks to compare: the other fields depend on the files that each sees
    config: str | None
    overrides: list[str]
    check: bool
    ranks: int | None
    quiet: bool
    earlier: EarlierJob | None = None


def parse_arguments(
    arguments: list[str] | None, program: str, predicting: bool = False
) -> Arguments:
    parser = job_parser(program, predicting)
    typed = sys.argv[1:] if arguments is None else arguments
    options = vars(parser.parse_intermixed_args(_joined(typed)))
    if options["ranks"] is not None and not options["check"]:
        parser.error("--ranks goes with --check; to run on N ranks, use mpirun -n N")
    if options["ranks"] is not None and options["ranks"] < 1:
        parser.error("--ranks must be at least 1")
    keys, swallowed = _keys_of(options)
    first, *rest = options["words"] + swallowed
    for word in rest:  # as messages and the manual write a key
        if word.endswith(":") and OVERRIDE.match(f"{word[:-1]}="):
            parser.error(f"on the command line, write {word[:-1]}=VALUE")
    config: str | None = first
    if not _is_config(first):
        files = [word for word in rest if "=" not in word or Path(word).exists()]
        config, keys["input.path"] = None, [first, *files]
        rest = [word for word in rest if word not in files]
    # The method's values are read as YAML. All others stay as they were typed.
    overrides = [
        f"{key}={value if key.startswith('method.') else _literal(value)}"
        for key, value in keys.items()
    ]
    earlier = EarlierJob(options["result"], options["fitted_on"]) if predicting else None
    checking = options["check"], options["ranks"]
    return Arguments(typed, config, overrides + rest, *checking, options["quiet"], earlier)


def _keys_of(options: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The keys that the options set; and any overrides that an option took for its own values."""
    keys, swallowed = {}, list[str]()
    for option in OPTIONS.values():
        if (value := options[key := option["dest"]]) is None:
            continue
        if "nargs" in option:
            swallowed += filter(OVERRIDE.match, value)
            value = [index_or_name(each) for each in value if not OVERRIDE.match(each)]
        elif key == "input.group":
            value = index_or_name(value)
        elif key == "input.time":
            value = list(map(index_or_name, value)) if value[1:] else index_or_name(value[0])
        keys[key] = value
    if output := options["output"]:
        keys["output.path" if output.lower().endswith(".h5") else "output.labelled"] = output
    return keys, swallowed


def _joined(words: list[str]) -> list[str]:
    """With each option's values as one word. argparse would take an input after them for one."""
    joined: list[str] = []
    for word in words:
        option = joined[-2] if len(joined) > 1 and not os.path.lexists(word) else None
        if option in ("--eps", "--linking") and LISTED_NUMBER.fullmatch(word):
            joined[-1] = f"[{joined[-1].strip('[],')}, {word.strip(',')}]"
        elif option in ("--time-eps", "--min-duration") and word.isalpha():
            joined[-1] += f" {word}"
        elif option == "--time" and not re.search(r"^-|[=*?/]", word):
            joined += [option, word]
        else:
            joined.append(word)
    return joined


def _literal(value: object) -> str:
    """As YAML. A file's name may have bytes that are not UTF-8."""
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()


def _is_config(path: str) -> bool:
    """By its name; or, since any name will do for a config, by having an `input` section."""
    file = Path(path)
    if file.suffix.lower() in CONFIG_SUFFIXES:
        return True
    try:
        if not file.is_file():
            return file.exists() and not file.is_dir()  # a pipe, as from <(...)
        with file.open("rb") as content:
            head = content.read(1 << 16).replace(b"\0", b"")
    except OSError:
        return False
    return bool(INPUT_SECTION.search(head))
