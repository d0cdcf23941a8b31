"""Which reader a file needs. Each is loaded only then, with its library."""

import re
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from mpi_cluster.base.parameters import declared
from mpi_cluster.base.wording import listing
from mpi_cluster.errors import UserError
from mpi_cluster.formats.files import require_file
from mpi_cluster.formats.hdf5.candidates import holds_only_frames
from mpi_cluster.formats.hdf5.files import is_hdf5, opened
from mpi_cluster.formats.reader import Reader
from mpi_cluster.formats.settings import InputSettings
from mpi_cluster.formats.signatures import HDF5_SUFFIXES, first_bytes, foreign_format


@dataclass(frozen=True)
class Format:
    name: str  # in messages
    reader: str  # the module and the class
    signature: bytes = b""  # a pattern for the start of its files, since their names lie
    keys: tuple[str, ...] = ()  # those of `input` that not every format has
    extra: str | None = None  # that installs its library


BOM = b"(\xef\xbb\xbf)?"  # a byte order mark, which an editor may add
VOTABLE = rb"(?s)\W*<(VOTABLE|[?!].*<(\w+:)?VOTABLE)\b"
HDF5 = Format("HDF5 files", "hdf5.reader.Hdf5Reader", keys=("dataset", "transpose"))
PANDAS = Format("pandas stores", "pandas_store.reader.PandasReader", keys=("key",), extra="convert")
PARQUET = Format("Parquet", "parquet.reader.ParquetReader", b"PAR1")
TEXT_TABLES = Format(
    "text tables", "text.reader.TextReader", keys=("decimal", "encoding", "skip_lines")
)
FORMATS = (
    HDF5,
    PANDAS,
    PARQUET,
    TEXT_TABLES,
    Format("NumPy arrays", "npy.NpyReader", b"\x93NUMPY"),
    Format("LAS and LAZ", "las.reader.LasReader", b"LASF"),
    Format("PLY", "ply.PlyReader", BOM + b"ply *[\r\n]"),
    Format("FITS", "astro.fits.FitsReader", b"SIMPLE  =", ("key",), "astro"),
    Format("ECSV", "astro.ecsv.EcsvReader", BOM + b"# %ECSV", extra="astro"),
    Format("VOTables", "astro.votable.VotableReader", VOTABLE, ("key",), "astro"),
)


def format_of(files: list[str], settings: InputSettings) -> Format:
    """Refuses files of several formats, and keys of another."""
    formats = {_by_content(Path(file)): file for file in reversed(files)}
    if len(formats) > 1:
        raise UserError(
            f"The inputs {' and '.join(list(formats.values())[:2])} have different formats. "
            "Make input.path name files of one."
        )
    (found,) = formats
    if found is HDF5:
        with opened(files[0]) as file:
            if settings.key is not None or (not settings.dataset and holds_only_frames(file)):
                found = PANDAS
    for key, setting in declared(settings).items():
        owners = [each.name for each in FORMATS if key in each.keys]
        if owners and key not in found.keys and getattr(settings, key) != setting.default:
            raise UserError(
                f"input.{key} is only for {listing(owners)}, unlike {files[0]}. Remove it."
            )
    return found


def reader_of(found: Format) -> type[Reader]:
    module, _, kind = found.reader.rpartition(".")
    try:
        reader: type[Reader] = getattr(import_module(f"{__package__}.{module}"), kind)
    except ModuleNotFoundError as error:
        if found.extra is None:
            raise
        library = str(error.name).partition(".")[0]
        raise UserError(
            f"Reading {found.name} needs {library}. Install the {found.extra} extra: in "
            f'mpi-cluster\'s folder, run `pip install ".[{found.extra}]"`.'
        ) from None
    return reader


def _by_content(path: Path) -> Format:
    if path.is_dir():
        return PARQUET
    require_file(path)
    if is_hdf5(path):
        return HDF5
    start = first_bytes(path)
    for each in FORMATS:
        if each.signature and re.match(each.signature, start):
            return each
    if foreign := foreign_format(path):
        raise UserError(f"{path}: This is {foreign}.")
    # A file with the name of HDF5 but not its signature is damaged, as its reader will say.
    return HDF5 if path.suffix.lower() in HDF5_SUFFIXES else TEXT_TABLES
