"""The files that a job writes: checking their places, and claiming a draft of each."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from mpi_cluster.command.settings import PAGES, OutputSettings
from mpi_cluster.errors import UserError
from mpi_cluster.explorer import check_explorer
from mpi_cluster.formats.signatures import check_hdf5_name
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.points.space import SPHERES, Space
from mpi_cluster.reporting import check_report_name
from mpi_cluster.storage.atomic import Publication
from mpi_cluster.storage.drafts import answering_for, drafting, unfinished
from mpi_cluster.storage.places import check_not_input, check_place

if TYPE_CHECKING:
    from mpi_cluster.tables.labelled import LabelledCopy

OVERWRITE_CURE = "Choose another name, or set output.overwrite: true."
TABLE_SUFFIXES = {"table": (".csv", ".parquet", ".geojson"), "outlines": (".parquet", ".geojson")}


@dataclass(frozen=True)
class Drafts:
    result: Path | None  # a page alone needs one too
    labelled: list[Path]  # one for each copy
    table: Path | None = None
    outlines: Path | None = None
    page_modes: dict[str, int] = field(default_factory=dict)  # of the pages that are replaced


def check_outputs(
    output: OutputSettings, copies: list["LabelledCopy"], space: Space, inputs: list[str]
) -> None:
    """`inputs` are files and folders."""
    named = [(key, getattr(output, key)) for key in (*PAGES, "path", *TABLE_SUFFIXES)]
    named = [(key, Path(path)) for key, path in named if path]
    named += [("labelled", copy.path) for copy in copies]
    owners: dict[str, str] = {}
    for key, path in named:
        if (real := os.path.realpath(path)) in owners:
            raise UserError(
                f"output.{owners[real]} and output.{key} are the same file. Change one of them."
            )
        owners[real] = key
    check_not_input([path for _, path in named], inputs)
    for _, path in named:
        check_place(path, output.overwrite, OVERWRITE_CURE)
    if output.path:
        check_hdf5_name(Path(output.path), "output.path")
    if output.report:
        check_report_name(Path(output.report))
    if output.explorer:
        check_explorer(Path(output.explorer))
    for key in filter(output.files.get, TABLE_SUFFIXES):
        _check_table_name(key, Path(output.files[key]), space)


@contextmanager
def claiming(
    comm: Comm, output: OutputSettings, copies: list["LabelledCopy"], until_reported: ExitStack
) -> Iterator[Drafts]:
    """Rank 0 names the drafts at the end. Only the start communicates."""
    drafts, hidden = Drafts(None, []), list[Path]()
    with ExitStack() as stack:
        publication = Publication(stack, output.overwrite, OVERWRITE_CURE)
        with comm.agreeing():
            if comm.rank == 0:
                drafts, hidden = _claim(publication, output, copies, until_reported), unfinished()
        drafts, hidden = comm.broadcast((drafts, hidden))
        if comm.rank != 0:  # a rank that aborts the job gives rank 0 no time to clear up
            stack.enter_context(answering_for(hidden))
        yield drafts
        if comm.rank == 0:
            publication.publish()


def _claim(
    publication: Publication,
    output: OutputSettings,
    copies: list["LabelledCopy"],
    until_reported: ExitStack,
) -> Drafts:
    def claim(path: str) -> Path:
        draft = publication.file(Path(path))
        draft.touch()
        return draft

    result, labelled, page_modes = claim(output.path) if output.path else None, [], {}
    for key, page in output.pages.items():
        if not result:
            result = until_reported.enter_context(drafting(Path(f"{page}.h5")))
            result.touch()
        # It is drawn once the others are safe. Till then, the last job's must not pass for it.
        if output.overwrite and Path(page).exists():
            page_modes[key] = Path(page).stat().st_mode
            publication.withdraw(Path(page))
    if output.labelled and output.labelled_is_folder:
        labelled = publication.files(Path(output.labelled), [copy.path for copy in copies])
    elif output.labelled:
        labelled = [claim(output.labelled)]
    table, outlines = (claim(name) if name else None for name in (output.table, output.outlines))
    return Drafts(result, labelled, table, outlines, page_modes)


def _check_table_name(key: str, path: Path, space: Space) -> None:
    suffixes = TABLE_SUFFIXES[key]
    if path.suffix.lower() not in suffixes:
        raise UserError(f"output.{key} is {path.name}. End it in {' or '.join(suffixes)}.")
    if path.suffix.lower() == ".geojson" and space.metric not in SPHERES:
        raise UserError(
            f"GeoJSON holds places on the globe, so output.{key} needs metric geographic or "
            f"haversine for it, not {space.metric}. End its name in {' or '.join(suffixes[:-1])}."
        )
