"""Names for the kinds of array that the package passes around."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
Bools: TypeAlias = NDArray[np.bool_]
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Points: TypeAlias = NDArray[np.floating[Any]]  # (rows, columns), C order, float32 or float64

NOISE = -1
LEFT_OUT = -2  # the label of a row that a job did not cluster
HUGE_PAGE = 1 << 21
EXACT_INTEGERS = 2**53  # float64 holds every integer up to this


def point_type(*stored: np.dtype[Any]) -> np.dtype[np.floating[Any]]:
    """float32 where that holds every value of the stored types exactly, else float64."""
    narrow = all(np.can_cast(dtype, np.float32) for dtype in stored)
    return np.dtype(np.float32 if narrow else np.float64)


def first_rounded(values: Array) -> tuple[int, ...] | None:
    """The index of the first integer that float64 would round, which would move a point."""
    if values.dtype.kind in "mM":
        values = values.astype(np.int64)
    if values.dtype.kind == "O":
        inexact = np.frompyfunc(lambda v: isinstance(v, Integral) and int(v) != float(v), 1, 1)
        rounded = inexact(values)
    elif (
        values.dtype.kind not in "iu"
        or values.dtype.itemsize < 8
        or (values.min(initial=0) >= -EXACT_INTEGERS and values.max(initial=0) <= EXACT_INTEGERS)
    ):
        return None
    else:
        floats = values.astype(np.float64)
        fits = floats < float(np.iinfo(values.dtype).max)
        rounded = np.where(fits, floats, 0).astype(values.dtype) != values
    return next((tuple(index.tolist()) for index in np.argwhere(rounded)), None)


def starts_of(counts: Array | list[int]) -> Ints:
    """Where each run of the given lengths starts, and then where the last one ends."""
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts


def places_in(starts: Ints, counts: Array) -> Ints:
    """The first so many places from each start."""
    firsts = starts_of(counts)
    return np.repeat(starts[: len(counts)] - firsts[:-1], counts) + np.arange(firsts[-1])


def below_one(largest: Floats) -> Floats:
    """The powers of two that bring these just under 1, as far as a float64 reaches."""
    return np.asarray(np.ldexp(1.0, -np.frexp(largest)[1].clip(-1000)))


def even_starts(total: int, parts: int) -> Ints:
    """`starts_of` for `total` items dealt in order into near-equal parts."""
    part, (whole, rest) = np.arange(parts + 1), divmod(total, parts)
    return part * whole + part * rest // parts


def label_type(count: int) -> type[np.int32] | type[np.int64]:
    return np.int32 if count < 2**31 else np.int64


def narrowed(labels: Array, count: int) -> tuple[Array, Callable[[Array], Array]]:
    """Labels below `count` as the kernels' int32, in the same order; and the way back."""
    if label_type(count) is np.int32:
        return labels.astype(np.int32, copy=False), lambda same: same
    distinct, places = np.unique(labels, return_inverse=True)
    return places.astype(np.int32), np.append(distinct, NOISE).take


def large_empty(count: int, dtype: DTypeLike) -> Array:
    """`np.empty`, on whole huge pages if it is large: small pages cost more to touch."""
    size = count * np.dtype(dtype).itemsize
    if size < HUGE_PAGE // 2:
        return np.empty(count, dtype)
    memory = np.empty(size + 2 * HUGE_PAGE, np.uint8)  # NumPy asks for huge pages from 4 MiB up
    return memory[-memory.ctypes.data % HUGE_PAGE :][:size].view(dtype)
