"""What a caller gives for each row beside X: weights, groups, times and heights."""

import sys
from dataclasses import dataclass, replace
from datetime import date, timedelta
from numbers import Real
from typing import Any

import numpy as np

from mpi_cluster.base.arrays import Array
from mpi_cluster.base.texts import decoded, is_text
from mpi_cluster.errors import UserError
from mpi_cluster.estimators.inputs import agreeing_on_faults, unmasked
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.groups import Coded, Groups
from mpi_cluster.points.times import as_times

MIXED = "groups must be all whole numbers of up to 64 bits, or all text."


@dataclass(frozen=True)
class ByRow:
    weights: Any = None
    groups: Any = None
    times: Any = None
    heights: Any = None


def with_row_columns(cloud: Cloud, given: ByRow) -> tuple[Cloud, dict[str, Any]]:
    """With the given groups, times and heights; and their types, for `as_given`. Collective."""
    comm, rows, given_types = cloud.comm, len(cloud.points), dict[str, Any]()
    absent = tuple(each is None for each in (given.groups, given.times, given.heights))
    if len(set(comm.allgather(absent))) > 1:
        raise UserError("Every rank must give groups or none alike, and so too times and heights.")
    if given.heights is not None:
        with agreeing_on_faults(comm):
            heights = _column(given.heights, "heights", rows).astype(np.float64)
        cloud = replace(cloud, heights=heights)
    if given.groups is not None:
        with agreeing_on_faults(comm):
            column = _coded(given.groups, cloud)
        groups, numbers = Groups.of(comm, column)
        cloud, given_types["groups"] = replace(cloud, groups=numbers), vars(groups)
    if given.times is not None:
        with agreeing_on_faults(comm):
            times, zone = _times(given.times, rows)
        own = times.dtype.kind.replace("u", "i"), zone
        kinds = [each for length, each in comm.allgather((rows, own)) if length] or [own]
        if len(set(map(str, kinds))) > 1:
            raise UserError("Every rank must give times of one type, and in one time zone.")
        kind, given_types["zone"] = kinds[0]
        given_types["spans"] = kind == "m"
        times = times if rows else np.empty(0, f"{kind}8")
        if kind == "m":
            times = np.datetime64(0, "s") + times
        cloud = replace(cloud, times=as_times(comm, cloud.first_row, times))
    return cloud, given_types


def as_given(
    cloud: Cloud, origins: dict[str, Array], given_types: dict[str, Any]
) -> dict[str, Any]:
    """All ranks' slices of `origins_of`, in the caller's own terms. Collective."""
    found: dict[str, Any] = {}
    for name, column in origins.items():
        if name == "group":
            names = cloud.comm.concatenate(
                Groups(**given_types["groups"]).names_of(cloud.comm, column)
            )
            found[name] = decoded(names) if is_text(names) else names
            continue
        found[name] = times = cloud.comm.concatenate(column)
        if given_types["spans"]:
            found[name] = times.view("m8[ns]")
        elif given_types["zone"] is not None:
            import pandas as pd

            found[name] = pd.DatetimeIndex(times, tz="UTC").tz_convert(given_types["zone"])
    return found


def as_duration(time_eps: Any) -> Any:
    """Python's, NumPy's and pandas' spans of time, as a config would give them."""
    if hasattr(time_eps, "to_timedelta64"):
        time_eps = time_eps.to_timedelta64()
    if isinstance(time_eps, timedelta | np.timedelta64):
        span = np.array(time_eps, "m8")
        tick = np.ones_like(span).astype("m8[ns]")
        return f"{int(span.view(np.int64)) * int(tick.view(np.int64))} ns"  # it may pass 64 bits
    return time_eps


def _column(given: Any, name: str, rows: int) -> Array:
    # NumPy would make text of the numbers, None or NaN in a list that has any text.
    mixed = isinstance(given, list | tuple) and any(
        issubclass(t, str) for t in set(map(type, given))
    )
    values = np.asarray(unmasked(given, name), object if mixed else None)
    if values.shape not in ((rows,), (rows, 1)):
        raise UserError(f"{name} has shape {values.shape}; X has {rows} rows.")
    return values.reshape(rows)


def _coded(given: Any, cloud: Cloud) -> Coded:
    codes, rows = None, len(cloud.points)
    if getattr(getattr(given, "dtype", None), "type", None) is str and len(given) == rows:
        import pyarrow as pa

        texts = pa.table({"groups": given})[0]  # as pandas holds its text
        if not texts.null_count:
            return Coded.of(texts.combine_chunks())
    if hasattr(given, "factorize") and not isinstance(given.dtype, np.dtype):
        # pandas' own types: their distinct values are far quicker than an object for each row.
        codes, given = sys.modules["pandas"].factorize(given, use_na_sentinel=False)
        codes, rows = _column(codes, "groups", rows), len(given)
    values = _column(given, "groups", rows)
    try:
        column = Coded.of(values)
        absent = (column.names != column.names).take(column.codes)
        usable = column.names.dtype.kind in "biufMSO"
    except TypeError:  # objects that are not all text
        absent = np.array(list(map(_is_missing, values)))
        dates = all(isinstance(each, date) for each in values)
        if not (absent.any() or dates or all(isinstance(each, Real | np.bool_) for each in values)):
            raise UserError(MIXED) from None
        plain = [] if absent.any() else values.tolist()
        column = Coded(*np.unique(np.array(plain, "M8" if dates else None), return_inverse=True))
        usable = column.names.dtype.kind in "biufM"
    if absent.any():
        row = cloud.first_row + (absent if codes is None else absent[codes]).argmax()
        raise UserError(f"Row {row} (counting from 0) has no group. Remove or fill such rows.")
    if not usable:
        raise UserError(MIXED)
    return column if codes is None else Coded(column.names, column.codes[codes])


def _is_missing(value: Any) -> bool:
    """pandas' NA does not even equal or differ from itself."""
    return value is None or not isinstance(same := value == value, bool | np.bool_) or not same


def _times(given: Any, rows: int) -> tuple[Array, Any]:
    """In UTC if they have a zone; and that zone."""
    zone = None
    if pandas := sys.modules.get("pandas"):  # scikit-learn has loaded it, if it is there
        if not isinstance(getattr(given, "dtype", None), pandas.DatetimeTZDtype):
            given = _column(given, "times", rows)
            if given.dtype == object:
                given = pandas.Index(given.tolist())
        if zone := getattr(given.dtype, "tz", None):
            given = pandas.DatetimeIndex(given).tz_convert(None)
    times = _column(given, "times", rows)
    if times.dtype.kind not in "iufMm" and rows:
        raise UserError(
            "times must be numbers, or dates that are all in one time zone or in none. Convert "
            "them, as with pandas.to_datetime(times, utc=True)."
        )
    return times if times.dtype.kind in "iufMm" else np.empty(0), zone
