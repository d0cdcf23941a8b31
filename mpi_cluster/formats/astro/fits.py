"""A table of a FITS file, binary or ASCII. A copy keeps the bytes of all else in the file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from astropy.io import fits

from mpi_cluster.base.arrays import Array
from mpi_cluster.errors import UserError
from mpi_cluster.formats.astro.columns import cells_of, chosen_table, through_astropy
from mpi_cluster.formats.astro.labelled_votable import LabelledVotable
from mpi_cluster.formats.fields import Field
from mpi_cluster.formats.files import copy_bytes
from mpi_cluster.formats.reader import Added, Batches, Reader, row_ranges
from mpi_cluster.formats.records import extended, with_fields
from mpi_cluster.formats.settings import InputSettings

FITS_BLOCK, MOST_COLUMNS = 2880, 999
# With a column's number, these describe it: astropy's, the standard's other ones, and TOPCAT's.
COLUMN_KEYWORDS = [*fits.column.KEYWORD_NAMES, "TDMIN", "TDMAX", "TLMIN", "TLMAX", "TCROT"]
COLUMN_KEYWORDS += ["TCOMM", "TUCD", "TUTYP", "TXTYP"]
BINARY_FORMS = {"bool": "L", "int32": "J", "int64": "K", "float32": "E", "float64": "D"}
# By kind: the form, its width, and how to spell it. An ASCII table has no booleans.
ASCII_FORMS = {"b": ("I2", 2, "%2d"), "i": ("I21", 21, "%21d"), "f": ("D25.17", 25, "%25.17E")}


class FitsReader(Reader):
    suffixes = (".fits", ".fit", ".fts")

    def __init__(self, path: Path, settings: InputSettings) -> None:
        super().__init__(path, settings)
        with _opened(path) as file:
            tables = {
                place: (hdu.name, hdu.columns.names)
                for place, hdu in enumerate(file)
                if type(hdu) in (fits.BinTableHDU, fits.TableHDU)
            }
            self._place = chosen_table(tables, settings)
            table, places = file[self._place], file.fileinfo(self._place)
            header, self._is_ascii = table.header, isinstance(table, fits.TableHDU)
            self.rows, self._row_bytes = header["NAXIS2"], header["NAXIS1"]
            self._head = range(places["hdrLoc"], places["datLoc"])
            self._data = range(self._head.stop, self._head.stop + table.size)
            if header.get("ZTABLE"):
                raise UserError("Its table is compressed. Unpack it with funpack.")
            if self._data.stop > path.stat().st_size:
                raise UserError(f"It is truncated within its {self.rows:,} rows. Copy it again.")
            first = table.data[:1]
            self.fields = [_field(first, column) for column in table.columns]
            self._stored = first.view(np.ndarray).dtype

    def read(self, fields: Sequence[Field], start: int = 0, stop: int | None = None) -> Batches:
        for low, high in row_ranges(self.rows if stop is None else stop, self._row_bytes, start):
            with _opened(self.path) as file:  # anew, to let pages go
                rows = file[self._place].data[low:high]
                batch = [cells_of(each, _values(rows, each.name)) for each in fields]
            yield low, batch

    def has_column(self, name: str) -> bool:
        return self._own_name(name) in self._places

    def copy_obstacle(self, added: list[str], others: Sequence[Any]) -> str | None:
        if len({*self.names, *map(self._own_name, added)}) > MOST_COLUMNS:
            return f"a FITS table holds at most {MOST_COLUMNS} columns"
        return super().copy_obstacle(added, others)

    def copy_with(self, added: Added, draft: Path, others: Sequence[Any]) -> None:
        with self.path.open("rb") as file:
            file.seek(self._head.start)
            header = fits.Header.fromstring(file.read(len(self._head)))
        old, new = self._describe(header, added.dtype)
        longer = extended(old, new)
        header["NAXIS1"] = longer.itemsize
        if "THEAP" in header:
            header["THEAP"] += self.rows * (longer.itemsize - self._row_bytes)
        with draft.open("wb") as copy:
            done = self._write_primary(copy, added.dtype)
            copy_bytes(self.path, range(done, self._head.start), copy)
            copy.write(header.tostring().encode())
            for low, high in row_ranges(self.rows, longer.itemsize):
                offset = self._data.start + low * self._row_bytes
                rows = np.fromfile(self.path, old, high - low, offset=offset)
                own = self._encoded(added.take(high - low), new)
                copy.write(with_fields(rows, longer, own).data)
            copy_bytes(self.path, self._data[self.rows * self._row_bytes :], copy)  # the heap
            _pad(copy, b" " if self._is_ascii else b"\0")
            rest = self._data.stop + -self._data.stop % FITS_BLOCK
            copy_bytes(self.path, range(rest, self.path.stat().st_size), copy)
        _renew_checksums(draft, [0] * bool(done) + [self._place])

    def _own_name(self, name: str) -> str:
        """Case does not count in FITS."""
        alike = [each for each in self.names if each.lower() == name.lower()]
        return alike[0] if alike and name not in alike else name

    def _describe(self, header: fits.Header, added: np.dtype[Any]) -> list[np.dtype[Any]]:
        """Give the header the columns. Returns the types of a row as bytes, and of what it gains.

        An ASCII table's columns may lie anywhere, so even one that is replaced goes to the end.
        """
        sizes = {name: self._stored[name].itemsize for name in self._stored.names or ()}
        sizes = {" ": self._row_bytes} if self._is_ascii else sizes
        old = [(name, f"V{size}") for name, size in sizes.items()]
        new, width = [], self._row_bytes
        for name in added.names or ():
            own, kind = self._own_name(name), added[name]
            number = self._places.get(own, header["TFIELDS"]) + 1
            for keyword in COLUMN_KEYWORDS:
                header.remove(f"{keyword}{number}", ignore_missing=True, remove_all=True)
            header["TFIELDS"] = max(header["TFIELDS"], number)
            cards: dict[str, Any] = {"TTYPE": name, "TFORM": BINARY_FORMS[kind.name]}
            new.append((own, "S1" if kind.kind == "b" else kind.newbyteorder(">").str))
            if self._is_ascii:
                form, size, _ = ASCII_FORMS[kind.kind]
                cards |= {"TFORM": form, "TBCOL": width + 1, "TNULL": "NAN"}
                new[-1], width = (own, f"S{size}"), width + size
            header.extend([(f"{key}{number}", value) for key, value in cards.items()])
        return [np.dtype(old), np.dtype(new)]

    def _encoded(self, records: Array, stored: np.dtype[Any]) -> Array:
        encoded = np.empty(len(records), stored)
        for name, own in zip(records.dtype.names or (), stored.names or (), strict=True):
            values = records[name]
            if self._is_ascii:
                values = np.strings.mod(ASCII_FORMS[values.dtype.kind][2], values)
            encoded[own] = np.where(values, b"T", b"F") if values.dtype.kind == "b" else values
        return encoded

    def _write_primary(self, copy: BinaryIO, added: np.dtype[Any]) -> int:
        """Add the columns to the VOTable that TOPCAT's FITS-plus keeps in its primary HDU.

        Returns the length of the original HDU, or 0 if there is none such and nothing was written.
        """
        with _opened(self.path) as file:
            if not file[0].header.get("VOTMETA"):
                return 0
            header, end = file[0].header.copy(), int(file.fileinfo(1)["hdrLoc"])
            old, rows = file[0].data.tobytes(), np.empty(0, added)
            document = LabelledVotable(old, self._place - 1, self.names, rows).result()
        header["NAXIS1"] = len(document)
        copy.write(header.tostring().encode() + document)
        _pad(copy, b"\0")
        return end


@contextmanager
def _opened(path: Path) -> Iterator[fits.HDUList]:
    with through_astropy(), fits.open(path, mode="denywrite", character_as_bytes=True) as file:
        yield file


def _field(rows: fits.FITS_rec, column: fits.Column) -> Field:
    values = rows.field(column.name)
    return Field.of(column.name, np.dtype((values.dtype, values.shape[1:])), column.unit or "")


def _values(rows: fits.FITS_rec, name: str) -> Array:
    """A column's scaled values, with a mask over the nulls."""
    column, stored = rows.columns[name], rows.view(np.ndarray)[name]
    values = np.array(rows.field(name))
    if values.dtype.kind in "SU":
        return np.strings.rstrip(values)
    absent: Any = False
    if stored.dtype.kind == "S":  # in an ASCII table
        absent = np.isin(np.strings.strip(stored), [b"", str(column.null or "").strip().encode()])
    elif column.format.format == "L":
        absent = stored == 0
    elif column.null not in (None, "") and stored.dtype.kind in "iu" and not values.dtype.hasobject:
        # The standard means a stored value, but for unsigned numbers astropy gives the true one.
        as_true = values.dtype.kind == "u" and 0 <= column.null != np.iinfo(stored.dtype).max
        absent = (values if as_true else stored) == column.null
    return np.ma.array(values, mask=absent)


def _pad(copy: BinaryIO, filler: bytes) -> None:
    copy.write(filler * (-copy.tell() % FITS_BLOCK))


def _renew_checksums(draft: Path, places: list[int]) -> None:
    with _opened(draft) as file, draft.open("r+b") as copy:
        for place in places:
            hdu = file[place]
            if "CHECKSUM" in hdu.header:
                hdu.add_checksum("", override_datasum="DATASUM" not in hdu.header)
            elif "DATASUM" in hdu.header:
                hdu.add_datasum("")
            copy.seek(hdu.fileinfo()["hdrLoc"])
            copy.write(hdu.header.tostring().encode())
