"""Arrow columns as numbers: plain ones, lists, GeoParquet's points and Spark's vectors."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mpi_cluster.base.arrays import Array
from mpi_cluster.errors import UserError
from mpi_cluster.formats.fields import Field

WKB_POINT = 1
WKB_HEAD = 5  # bytes: the byte order, then the type
EWKB_Z, EWKB_SRID = 0x8000_0000, 0x2000_0000  # PostGIS's flags in the type
FLOATS = (pa.float32(), pa.float64())
TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary())
SPARSE = 0  # Spark's type of vector


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def is_whole_decimal(kind: pa.DataType) -> bool:
    """Databases export identifiers so, and float64 would round long ones."""
    return bool(pa.types.is_decimal(kind) and kind.scale == 0)


def field_of(field: pa.Field) -> Field:
    """A field whose type is the one that a column without nulls is read as."""
    kind = field.type.value_type if is_list(field.type) else field.type
    if pa.types.is_timestamp(field.type):
        return Field(field.name, np.dtype(f"M8[{kind.unit}]"), kind.tz)
    if pa.types.is_date(field.type):
        return Field(field.name, np.dtype("M8[ms]"))
    if is_whole_decimal(field.type):
        return Field(field.name, np.dtype(np.int64))
    decoded = kind.value_type if pa.types.is_dictionary(kind) else field.type
    if decoded in TEXT_TYPES or pa.types.is_time(field.type):
        return Field(field.name, None, text=True)
    letters = {"i": pa.types.is_signed_integer, "u": pa.types.is_integer, "f": pa.types.is_floating}
    for letter, test in letters.items():
        if test(kind):
            return Field(field.name, np.dtype(f"{letter}{kind.byte_width}"))
    others = {np.uint8: pa.types.is_boolean, np.float64: pa.types.is_decimal}
    return Field(field.name, next((np.dtype(t) for t, test in others.items() if test(kind)), None))


def numbers(column: pa.Array) -> Array:
    """Nulls become NaN, or NaT among dates."""
    if pa.types.is_decimal(column.type):  # by way of text, which rounds correctly
        column = column.cast(pa.string()).cast(pa.float64())
    elif pa.types.is_boolean(column.type):
        column = column.cast(pa.uint8())
    if not column.null_count and (pa.types.is_integer(column.type) or column.type in FLOATS):
        return np.from_dlpack(column)  # to_numpy would load pandas, which takes longer than a read
    if not column.null_count and pa.types.is_timestamp(column.type):
        return np.from_dlpack(column.cast(pa.int64())).view(f"M8[{column.type.unit}]")
    return np.asarray(column.to_numpy(zero_copy_only=False))


def exact_numbers(column: pa.Array) -> Array:
    """As `numbers`, but whole numbers stay whole, with a mask over the nulls."""
    if not column.null_count or not pa.types.is_integer(column.type):
        return numbers(column)
    present, stored = _valid(column), numbers(column.drop_null())
    values = np.zeros(len(column), stored.dtype)
    values[present] = stored
    return np.ma.array(values, mask=~present)


def list_lengths(column: pa.Array) -> set[int]:
    return set(pc.unique(pc.list_value_length(column)).drop_null().to_pylist())


def matrix(lists: pa.Array, width: int) -> Array:
    """Lists of `width` numbers as the rows of an array. A null list becomes a row of NaN."""
    values = numbers(lists.flatten()).reshape(-1, width)
    if not lists.null_count:
        return values
    rows = np.full((len(lists), width), np.nan, np.result_type(values, np.float32))
    rows[_valid(lists)] = values
    return rows


def spark_vectors(column: pa.StructArray) -> pa.Array:
    """Spark's vectors as lists. A sparse one stores only its nonzero values and their indices."""
    kind, size, indices, values = column.flatten()
    sparse = numbers(kind) == SPARSE
    if not sparse.any():
        return values
    stored = numbers(pc.list_value_length(values).fill_null(0))
    offsets = np.r_[0, np.where(sparse, numbers(size.fill_null(0)), stored).cumsum()]
    rows = np.repeat(np.arange(len(column)), stored)
    places = np.arange(len(rows)) - (stored.cumsum() - stored)[rows]
    places[sparse[rows]] = numbers(indices.filter(sparse).flatten())
    dense = np.zeros(offsets[-1])
    dense[offsets[rows] + places] = numbers(values.flatten())
    return pa.LargeListArray.from_arrays(offsets, dense, mask=column.is_null())


def wkb_points(column: pa.Array) -> Array:
    """x, y and z of points in well-known binary, NaN where there is none."""
    column = column.cast(pa.large_binary())
    points, rows = np.full((len(column), 3), np.nan), np.flatnonzero(_valid(column))
    heads = pc.binary_slice(column.drop_null(), 0, WKB_HEAD).dictionary_encode()
    for number, head in enumerate(heads.dictionary.to_pylist()):
        code = int.from_bytes(head[1:], "little" if head[:1] == b"\x01" else "big")
        flavour, shape = divmod(code & 0xFFFF, 1000)  # ISO adds 1000 for z, and 2000 for m
        if shape != WKB_POINT or code & EWKB_SRID:
            raise UserError(
                "The geometry is not all points. Save its centroids, or pick others with --columns."
            )
        dims = 3 if flavour in (1, 3) or code & EWKB_Z else 2
        alike = rows[numbers(heads.indices) == number]
        body = pc.binary_slice(column.take(alike), WKB_HEAD, WKB_HEAD + 8 * dims)
        packed = body.cast(pa.binary(8 * dims)).buffers()[1]
        values = np.frombuffer(packed, "<f8" if head[0] else ">f8", len(alike) * dims)
        points[alike, :dims] = values.reshape(-1, dims)
    return points


def _valid(column: pa.Array) -> Array:
    return numbers(column.is_valid()).astype(bool)
