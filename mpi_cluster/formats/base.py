"""What the readers share. Each is a generator `read(path, options, findings)` of batches.

A reader yields at least one batch, and its rows in order. A column that a later batch lacks is
dropped whole. What a reader leaves out, it says in `findings`.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from mpi_cluster.base.arrays import Array
from mpi_cluster.base.parameters import suggest
from mpi_cluster.base.wording import listing
from mpi_cluster.errors import UserError

Batch: TypeAlias = dict[str, Array]
Batches: TypeAlias = Iterator[Batch]

BATCH_BYTES = 1 << 23


@dataclass(frozen=True)
class Options:
    columns: Sequence[str] | None = None
    key: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    skip_lines: Sequence[int] = ()


@dataclass
class Findings:
    """What a reader learns of a file beside its numbers."""

    notes: list[str] = field(default_factory=list)
    coordinates: list[str] = field(default_factory=list)  # where the file says which they are
    indices: list[str] = field(default_factory=list)  # columns that it says are not


def choose_columns(
    names: Sequence[str], numeric: Sequence[bool], options: Options, findings: Findings
) -> list[int]:
    """The places of the columns to convert: those asked for, or else all that hold numbers."""
    places = {name: place for place, name in enumerate(names)}
    if options.columns is None:
        chosen = [place for place, holds_numbers in enumerate(numeric) if holds_numbers]
        if text := [name for name in places if name and not numeric[places[name]]]:
            findings.notes.append(f"Left out, since they do not hold numbers: {listing(text)}.")
    else:
        for name in options.columns:
            if name not in places:
                raise UserError(f"There is no column {name}. {suggest(name, list(names))}")
            if not numeric[places[name]]:
                raise UserError(f"Column {name} does not hold numbers. Take it out of --columns.")
        chosen = [places[name] for name in dict.fromkeys(options.columns)]
    if not chosen:
        raise UserError(f"No column holds numbers. The columns are: {listing(list(names))}.")
    counts = Counter(names)
    for place in chosen:
        if counts[names[place]] > 1:
            raise UserError(
                f"Several columns are named {names[place]}. Rename them, or pick others with "
                "--columns."
            )
    return chosen


def as_points(columns: Batch) -> Batch:
    """The batch for columns that have no names."""
    return {"points": np.column_stack(list(columns.values()))}


def row_ranges(rows: int, row_bytes: int) -> Iterator[tuple[int, int]]:
    """The bounds of each batch; of one empty batch where there are no rows."""
    step = max(BATCH_BYTES // max(row_bytes, 1), 1)
    return ((start, min(start + step, rows)) for start in range(0, max(rows, 1), step))
