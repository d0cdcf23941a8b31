"""The explorer: a result as one interactive HTML page, which needs no network and no server.

`sample` chooses the rows, `reading` fetches their places and cells, `content` says what the page
holds, and `page` packs that with deck.gl and our own `scripts`.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path

from mpi_cluster.errors import UserError
from mpi_cluster.reporting.stored import require_unchanged
from mpi_cluster.reporting.team import Team
from mpi_cluster.storage.result import open_result
from mpi_cluster.tables.source import Source

SIGNATURE = "mpi-cluster explore"  # near the start of every page


def check_explorer(path: Path) -> None:
    """Refuse, before any work, a page that could not be written."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"Cannot write the explorer as {path}. End the name in .html.")
    library()


def library() -> Path:
    """deck.gl, as pydeck has it for pages that work offline. Importing pydeck would be slow."""
    spec = find_spec("pydeck")
    script = spec and spec.origin and Path(spec.origin).parent / "nbextension/static/index.js"
    if not script or not script.is_file():
        raise UserError(
            "The explorer draws with deck.gl, which the package pydeck brings. Install it with "
            "pip install 'mpi-cluster[explore]'."
        )
    return script


def draw_explorer(
    team: Team, result_path: Path, source: Source, draw_by: Sequence[int | str] = ()
) -> tuple[bytes, list[str]]:
    """The page and any warnings, on rank 0. Collective: the ranks share the reading."""
    from mpi_cluster.explorer.content import content_of
    from mpi_cluster.explorer.page import MOST_ARRAY_BYTES, page_of
    from mpi_cluster.explorer.reading import Selection, read_sample
    from mpi_cluster.explorer.sample import Sampler

    with open_result(result_path) if team.rank == 0 else nullcontext() as result:
        task = None
        if result is not None:
            selection, sampler = Selection.of(source, draw_by), Sampler(result)
            task = selection, sampler.rows(selection.affordable_rows())
            source.release()  # what a reader keeps cannot be sent
        with team.talking() as comm:
            task = comm.broadcast(task)
        assert task is not None
        sample = read_sample(team, *task)
        if result is None:
            return b"", []
        require_unchanged(source, result)
        size = len(sample.rows)
        while (content := content_of(result, sampler, selection, sample)).bytes > MOST_ARRAY_BYTES:
            # A little under the proportion, or it would take many rounds to get below the limit.
            size = int(0.95 * size * MOST_ARRAY_BYTES / content.bytes)
            sample = sample.among(sampler.rows(size))
        return page_of(content, library(), SIGNATURE), sample.warnings
