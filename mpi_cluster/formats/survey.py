"""From the `input` section to a source, whatever the format."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from mpi_cluster.base.parameters import declared, listed
from mpi_cluster.errors import UserError
from mpi_cluster.formats.readers import HDF5, format_of
from mpi_cluster.storage.candidates import holds_only_frames
from mpi_cluster.storage.files import expand, opened
from mpi_cluster.storage.hdf5_source import Hdf5Source
from mpi_cluster.storage.settings import InputSettings
from mpi_cluster.storage.source import Source

PANDAS = "pandas"
# The keys that only some formats have, and those formats in words.
OWN_KEYS = {
    HDF5: (("dataset", "transpose"), "HDF5 files"),
    "text": (("decimal", "encoding", "skip_lines"), "text tables"),
    PANDAS: (("key",), "pandas stores"),
}


def survey_input(settings: InputSettings) -> Source:
    """Check all that can be checked without holding a point. Text is read, to count its rows."""
    files = expand(listed(settings.path))
    for column, count in Counter(map(str, settings.columns or [])).items():
        if count > 1:
            raise UserError(f"input.columns has {column} twice. To stress it, use input.scale.")
    kind = _format(files, settings)
    if kind == HDF5:
        source: Source = Hdf5Source.survey(settings, files)
    else:
        from mpi_cluster.formats.table_source import TableSource

        source = TableSource.survey(settings, files)
    if isinstance(settings.scale, list) and len(settings.scale) != source.dims:
        raise UserError(
            f"input.scale has {len(settings.scale)} factors, but the points have "
            f"{source.dims} columns. Give one factor for each."
        )
    resolved = replace(source.resolved, path=files[0] if len(files) == 1 else files)
    return replace(source, resolved=resolved).with_roles()


def _format(files: list[str], settings: InputSettings) -> str:
    formats = {format_of(Path(file)): file for file in reversed(files)}
    if len(formats) > 1:
        raise UserError(
            f"The inputs {' and '.join(list(formats.values())[:2])} have different formats. "
            "Make input.path name files of one."
        )
    (kind,) = formats
    if kind == HDF5:
        with opened(files[0]) as file:
            if settings.key is not None or (not settings.dataset and holds_only_frames(file)):
                kind = PANDAS
    for owner, (keys, words) in OWN_KEYS.items():
        for key in keys:
            if owner != kind and getattr(settings, key) != declared(settings)[key].default:
                raise UserError(f"input.{key} is only for {words}, unlike {files[0]}. Remove it.")
    return kind
