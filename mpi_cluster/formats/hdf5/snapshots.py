"""Gadget and SWIFT snapshots: whether files are the one whole snapshot that their headers say."""

import re
from dataclasses import dataclass

import h5py

from mpi_cluster.errors import UserError
from mpi_cluster.formats.hdf5.attributes import numbers_attribute
from mpi_cluster.formats.settings import BY_FILE, InputSettings

MASSES = "Masses"  # the dataset that Header/MassTable stands in for


@dataclass(frozen=True)
class SnapshotHeader:
    files: int = 1
    virtual: bool = False  # SWIFT's one file that shows all the parts
    epoch: tuple[float, ...] = ()
    totals: tuple[int, ...] = ()  # by particle type, over all files
    box: tuple[float, ...] = ()  # one side, or one for each axis
    masses: tuple[float, ...] = ()  # by particle type; 0 where each particle has its own

    @classmethod
    def of(cls, file: h5py.File) -> "SnapshotHeader":
        if (header := file.get("Header")) is None:
            return cls()

        def numbers(name: str) -> list[float]:
            return list(numbers_attribute(header, name).tolist())

        totals = [int(low) + 2**32 * (low < 0) for low in numbers("NumPart_Total")]
        for kind, high in enumerate(numbers("NumPart_Total_HighWord")[: len(totals)]):
            totals[kind] |= int(high) << 32
        virtual = any(numbers("Virtual"))
        files = 1 if virtual else int(max(numbers("NumFilesPerSnapshot"), default=1))
        epoch, box, masses = (
            tuple(map(float, numbers(name))) for name in ("Time", "BoxSize", "MassTable")
        )
        return cls(files, virtual, epoch, tuple(totals), box, masses)

    def total_of(self, dataset: str) -> int:
        """The number of particles of the dataset's type, or 0 if the header does not say."""
        kind = particle_type(dataset)
        return self.totals[kind] if kind is not None and kind < len(self.totals) else 0

    def counts_more(self, dataset: str, rows: int, files: int) -> bool:
        return total > rows if (total := self.total_of(dataset)) else self.files > files

    def mass_of(self, dataset: str) -> float:
        kind = particle_type(dataset)
        return self.masses[kind] if kind is not None and kind < len(self.masses) else 0.0


def particle_type(dataset: str) -> int | None:
    found = re.search(r"(?:^|/)PartType(\d+)(?:/|$)", dataset)
    return int(found[1]) if found else None


def check_snapshots(
    headers: dict[str, SnapshotHeader],
    dataset: str,
    rows: dict[str, int],
    listed: bool,
    settings: InputSettings,
) -> list[str]:
    """Notes on the files. With groups or times, each epoch is a snapshot of its own."""
    if settings.group == BY_FILE and len(headers) > 1:
        parts = [path for path, header in headers.items() if header.files > 1]
        return [
            f"Each file is a group, but {path} is one of {headers[path].files:,} parts of a "
            "snapshot, so clusters are cut where the parts meet."
            for path in parts[:1]
        ]
    apart = settings.group is not None or settings.time is not None
    epochs: dict[tuple[float, ...], dict[str, SnapshotHeader]] = {}
    for path, header in headers.items():
        epochs.setdefault(header.epoch if apart else (), {})[path] = header
    several = [f"The files are {len(epochs):,} snapshots, by Header/Time."] * (len(epochs) > 1)
    return several + [
        note
        for own in epochs.values()
        for note in _check_snapshot(own, dataset, sum(rows.get(path, 0) for path in own), listed)
    ]


def _check_snapshot(
    headers: dict[str, SnapshotHeader], dataset: str, rows: int, listed: bool
) -> list[str]:
    """Refuse too much of a snapshot, and a glob that finds too little. A list gets a note."""
    (path, header), count = next(iter(headers.items())), len(headers)
    kind, total = particle_type(dataset), header.total_of(dataset)
    if count > 1 and (kind is not None or header.totals):
        _require_one_snapshot(headers)
    says = f"The header of {path} says that the snapshot has"
    if count < header.files and not 0 < total < rows:
        if not listed:
            raise UserError(
                f"{says} {header.files:,} files, but input.path matches {count:,}. Find the "
                "others, or list the files to cluster only these."
            )
        return [f"{says} {header.files:,} files; this job reads {count:,}."]
    if total in (0, rows):
        return []
    fault = f"{says} {total:,} particles of type {kind} (NumPart_Total), but {rows:,} are there."
    if count > 1:
        raise UserError(f"{fault} Make input.path name each part of one snapshot, once.")
    return [fault]  # a cut-out or a sample often keeps its snapshot's header


def _require_one_snapshot(headers: dict[str, SnapshotHeader]) -> None:
    epochs = {header.epoch: path for path, header in headers.items() if header.epoch}
    if len(epochs) > 1:
        examples = " but ".join(
            f"{epoch[0]:g} in {path}" for epoch, path in list(epochs.items())[:2]
        )
        raise UserError(
            f"input.path names more than one snapshot, so its rows are not NumPart_Total: "
            f"Header/Time is {examples}. Name the files of one, or set input.group: file."
        )
    for path, header in headers.items():
        if header.virtual:
            raise UserError(
                f"{path} is a view of the whole snapshot (Header/Virtual), so with the other files "
                "the rows exceed NumPart_Total. Make input.path name only it, or only the parts."
            )
