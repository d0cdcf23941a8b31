"""Figures and paths as people read them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

NAMES_LISTED = 40
CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # but for tab and newline
# Values that switch their key off. A description of a method leaves them out.
SWITCHED_OFF = (
    ("adaptive", False),
    ("min_cluster_size", 1),
    ("noise", "keep"),
    ("cluster_selection_method", "eom"),
    ("cluster_selection_epsilon", 0),
    ("attach_reach", 1),
    ("allow_single_cluster", False),
)


def printable(text: str) -> str:
    """With escapes for control characters, which a terminal would take for commands."""
    return CONTROL_CHARACTER.sub(lambda found: ascii(found[0])[1:-1], text)


def listing(names: list[str] | tuple[str, ...]) -> str:
    more = f" and {len(names) - NAMES_LISTED:,} more" if len(names) > NAMES_LISTED else ""
    return ", ".join(names[:NAMES_LISTED]) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def in_bytes(amount: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB", "TB"):
        if amount < 999.5:
            return f"{amount:.3g} {unit}"
        amount /= 1000
    return f"{amount:,.1f} PB"


def parse_size(size: object) -> int | None:
    """From 8GB, 1.5 GiB or 500M. A lone letter is a power of 1,024, as SLURM and Docker have it."""
    found = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) ?([KMGT])(I?B)?", str(size).upper())
    if not found:
        return None
    return int(float(found[1]) * (1000 if found[3] == "B" else 1024) ** " KMGT".index(found[2]))


def short_path(path: str) -> str:
    """A path from the working directory, where it lies below it."""
    below = Path(path).is_relative_to(Path.cwd())
    return str(Path(path).relative_to(Path.cwd())) if below else path


def aligned(rows: list[tuple[str, str]]) -> str:
    """Two columns for a terminal."""
    width = max(len(name) for name, _ in rows)
    return printable("\n".join(f"{name:<{width}}  {text}" for name, text in rows))


def describe_left_out(causes: Mapping[str, int]) -> str:
    text = "; ".join(f"{count:,} {cause}" for cause, count in causes.items())
    return f"{counted(sum(causes.values()), 'row')}, labelled -2: {text}"


def describe_method(values: Mapping[str, Any]) -> str:
    """A method's name and the values of its keys, less those that do nothing."""
    parts = [
        f"{key} {_plain(value)}"
        for key, value in values.items()
        if value is not None and key != "name" and (key, value) not in SWITCHED_OFF
    ]
    return ", ".join([values["name"], *parts])


def _plain(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_plain, value))}]"
    return f"{value:.6g}" if isinstance(value, float) else "null" if value is None else str(value)


def words_of(name: str) -> set[str]:
    """Of a column's name, in lower case: pickup and lat, for pickupLat or PICKUP_LAT."""
    return set(map(str.lower, re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)))
