"""PyTables unpickles what a store holds, and a pickle can run any code. Let it only build data."""

import io
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch
from zoneinfo import ZoneInfo

from mpi_cluster.errors import UserError

# What a frame of numbers, text and dates pickles: classes and functions that only build data.
PLAIN_DATA = {
    "numpy": {"_reconstruct", "scalar", "_frombuffer", "ndarray", "dtype"},
    "datetime": {"date", "time", "datetime", "timedelta", "timezone"},
    "decimal": {"Decimal"},
    "pandas": {"NA", "_nat_unpickle", "_unpickle_timestamp", "_timedelta_unpickle"},
    "_codecs": {"encode"},
    "zoneinfo": {"ZoneInfo"},
    "pytz": {"_p", "_UTC", "FixedOffset"},
    "dateutil": {"tzfile", "_unpickle", "_ttinfo", "tzutc", "tzoffset", "tzlocal"},
    "copy_reg": {"_reconstructor"},
    "__builtin__": {"object"},
}
PLAIN_MODULES = {"pandas._libs.tslibs.offsets"}


# While a store is open, a list of what its pickles were refused.
_refused: ContextVar[list[str] | None] = ContextVar("refused", default=None)


def _guard(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "pickle.find_class" and (refused := _refused.get()) is not None:
        module, name = arguments
        offset = module in PLAIN_MODULES and name.isalnum()
        if not offset and name not in PLAIN_DATA.get(module.partition(".")[0], ()):
            refused.append(f"{module}.{name}")
            raise UserError(refused[-1])


sys.addaudithook(_guard)  # once, since a hook cannot be removed


@contextmanager
def only_plain_pickles() -> Iterator[None]:
    refused: list[str] = []
    outside = _refused.set(refused)
    try:
        with patch(
            "tables.attributeset.pickle", SimpleNamespace(**vars(pickle) | {"loads": _load})
        ):
            yield
    except Exception:
        if not refused:  # else PyTables has gone on without the value, to fail later
            raise
        raise UserError(
            f"The store holds a pickled Python object ({refused[0]}), and loading it could run "
            "code. If you trust the file, read it in pandas and save it with to_parquet."
        ) from None
    finally:
        _refused.reset(outside)


class _ZoneUnpickler(pickle.Unpickler):
    """A time zone's pickle calls getattr, which could reach anything. This one reaches zones."""

    def find_class(self, module: str, name: str) -> Any:
        return _zone_loader if name == "getattr" else super().find_class(module, name)


def _zone_loader(owner: object, name: str) -> Any:
    if owner is not ZoneInfo or name != "_unpickle":
        raise pickle.UnpicklingError(name)
    return lambda key, _cached: ZoneInfo(key)


def _load(data: bytes, encoding: str = "ASCII", **_: Any) -> Any:
    return _ZoneUnpickler(io.BytesIO(data), encoding=encoding).load()
