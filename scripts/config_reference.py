"""Rewrite the key tables of docs/configuration.md from the keys' declarations."""

import json
import re
from dataclasses import MISSING, Field
from pathlib import Path
from typing import Any

from mpi_cluster.base.parameters import declared
from mpi_cluster.command.settings import SECTIONS, Config
from mpi_cluster.methods import METHODS, method_class
from mpi_cluster.methods.base import Method

PAGE = Path(__file__).resolve().parents[1] / "docs" / "configuration.md"
GENERATED = re.compile(r"(<!-- keys: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def refreshed(page: str) -> str:
    return GENERATED.sub(lambda match: f"{match[1]}{_tables(match[2])}\n{match[3]}", page)


def _tables(name: str) -> str:
    if name != "methods":
        return _table(declared({**SECTIONS, "top": Config}[name]))
    tables = []
    for method in METHODS:
        keys = declared(method_class(method))
        own = {key: it for key, it in keys.items() if it is not declared(Method).get(key)}
        tables.append(f"### `{method}`\n\n{_table(own) if own else 'It has no keys of its own.'}")
    return "\n\n".join(tables)


def _table(keys: dict[str, Field[Any]]) -> str:
    rows = [["Key", "Default", "Takes", "Meaning"], ["---"] * 4]
    for name, key in keys.items():
        default = "required" if key.default is MISSING else f"`{json.dumps(key.default)}`"
        takes, meaning = key.metadata["kind"].description, key.metadata["meaning"]
        rows.append([f"`{name}`", default.replace('"', ""), takes, meaning])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


if __name__ == "__main__":
    PAGE.write_text(refreshed(PAGE.read_text()))
