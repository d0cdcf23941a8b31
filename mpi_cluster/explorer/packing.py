"""Arrays as the script unpacks them: deflated, and in base 64."""

import base64
import hashlib
import json
import math
import zlib
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mpi_cluster.base.arrays import EXACT_INTEGERS, Array
from mpi_cluster.explorer.reading import LONGEST_CELL, LONGEST_LIST
from mpi_cluster.formats.arrow_columns import numbers
from mpi_cluster.reporting.markup import short_name

Json: TypeAlias = dict[str, Any]

LONGEST_HEADING = 80


class Packer:
    """Equal arrays, such as a column and the axis that it is drawn on, are stored once."""

    def __init__(self) -> None:
        self.blobs: list[tuple[str, bytes]] = []  # the type and the text of each
        self._known: dict[tuple[str, bytes], int] = {}

    def array(self, values: Array) -> Json:
        """Whole numbers take the least room that keeps them exact."""
        if values.dtype.kind in "iu":
            low, high = int(values.min(initial=0)), int(values.max(initial=0))
            fitting = (
                it
                for it in ("i1", "i2", "i4")
                if np.iinfo(it).min <= low and high <= np.iinfo(it).max
            )
            values = values.astype(next(fitting, "f8"))
        elif values.dtype != np.float32:
            values = values.astype(np.float64)
        return self._blob(
            values.dtype.name, values.astype(values.dtype.newbyteorder("<")).tobytes()
        )

    def columns(self, name: str, cells: pa.Array | pa.ChunkedArray) -> list[Json]:
        """One of numbers, dates or text; or one for each value of a short list."""
        cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
        kind, name = cells.type, short_name(name, LONGEST_HEADING)
        if pa.types.is_fixed_size_list(kind):
            places = range(kind.list_size if kind.list_size <= LONGEST_LIST else 0)
            flat = cells.flatten()
            return [
                it for k in places for it in self.columns(f"{name}[{k}]", flat[k :: len(places)])
            ]
        if pa.types.is_date(kind):
            return self.columns(name, cells.cast(pa.timestamp("ms")))
        if pa.types.is_timestamp(kind):
            clocks = pc.local_timestamp(cells).cast(pa.timestamp("ms"), safe=False)
            values = numbers(clocks.cast(pa.int64()))
            name = f"{name}, {kind.tz}" if kind.tz else name
            return [{"name": name, "dates": _date_length(values), "values": self.array(values)}]
        if pa.types.is_floating(kind) or (pa.types.is_integer(kind) and _is_exact(cells)):
            values = numbers(cells)
            return [{"name": name, "decimals": _decimals(values), "values": self.array(values)}]
        return [{"name": name, **self._texts(cells.cast(pa.string()))}]

    def _texts(self, cells: pa.Array) -> Json:
        """Each distinct one once, and a code for each row."""
        coded = cells.dictionary_encode(null_encoding="encode")
        words = [
            (word or "") if len(word or "") <= LONGEST_CELL else f"{word[:LONGEST_CELL]}…"
            for word in coded.dictionary.to_pylist()
        ]
        return {
            "words": self._blob("json", json.dumps(words, ensure_ascii=False).encode()),
            "values": self.array(numbers(coded.indices)),
        }

    def _blob(self, kind: str, content: bytes) -> Json:
        place = self._known.setdefault((kind, hashlib.sha256(content).digest()), len(self.blobs))
        if place == len(self.blobs):
            self.blobs.append((kind, base64.b64encode(zlib.compress(content, 1))))
        return {"blob": place}


def _is_exact(cells: pa.Array) -> bool:
    """Longer whole numbers are identifiers, and are shown as text."""
    return all(abs(end or 0) <= EXACT_INTEGERS for end in pc.min_max(cells).as_py().values())


def _date_length(milliseconds: Array) -> int:
    """The letters of an ISO date that matter: to the day, the second or the millisecond."""
    known = milliseconds[np.isfinite(milliseconds)]
    return 23 if (known % 1000).any() else 19 if (known % 86_400_000).any() else 10


def _decimals(values: Array) -> int | None:
    """Enough to tell them apart, however far they lie from 0. None where exponents do better."""
    known = values[np.isfinite(values)].astype(np.float64)
    if not (known % 1).any() and np.abs(known).max(initial=0) <= EXACT_INTEGERS:
        return 0
    typical = np.median(np.abs(known[known != 0]))
    step = min(typical / 100, (np.ptp(known) or typical) / 10_000)
    return max(-math.floor(math.log10(step)), 0) if 1e-10 < step < 1e6 else None
