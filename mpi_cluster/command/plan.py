"""All that can be known of a job before a point is read. It needs no MPI."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mpi_cluster import pipeline
from mpi_cluster.base.parameters import declared, listed
from mpi_cluster.base.wording import in_bytes
from mpi_cluster.command.config import Config
from mpi_cluster.command.extras import Extras
from mpi_cluster.command.outputs import check_outputs
from mpi_cluster.domain.breakpoints import check_breakpoints
from mpi_cluster.formats.survey import survey_input
from mpi_cluster.points.column_scales import Scale
from mpi_cluster.points.space import Space
from mpi_cluster.storage.atomic import check_place
from mpi_cluster.storage.screening import Screening
from mpi_cluster.storage.source import Source

if TYPE_CHECKING:
    from mpi_cluster.formats.labelled import Copy

# Below this, one reader and a scatter beat every rank opening the files.
SMALL_INPUT_BYTES = 1 << 26
# Measured: Python with its libraries, the buffers for reading and writing, and MPI.
PROCESS_BYTES = 90_000_000
MPI_BYTES = 30_000_000
LABEL_BYTES = 4


@dataclass(frozen=True)
class Plan:
    config: Config
    source: Source
    screening: Screening
    extras: Extras
    copies: list["Copy"]  # the labelled files
    fingerprint: str
    ranks: int

    @classmethod
    def survey(cls, config: Config, config_path: str | None, ranks: int | None) -> "Plan":
        """Refuse a job that cannot work. Without `ranks`, plan for the fewest that can do it."""
        source, output = survey_input(config.input), config.output
        ranks = ranks or fewest_ranks(source.rows)
        shape = source.rows, source.dims
        pipeline.check_job(config.method, *shape, ranks, source.weighted, scale_of(config))
        space = config.method.space(source.dims)
        space.check_names(source.column_names)
        check_breakpoints(config.parallel.breakpoints or {}, source.dims)
        screening, extras = Screening.of(source), Extras.of(output, source)
        copies = []
        if output.labelled:
            from mpi_cluster.formats.labelled import plan_copies

            place = output.labelled, output.labelled_is_folder
            copies = plan_copies(source, *place, output.label_column)
        inputs = [*listed(config_path), *listed(source.resolved.path), *source.files]
        check_outputs(output, copies, space, inputs)
        return cls(config, source, screening, extras, copies, source.fingerprint(), ranks)

    @property
    def space(self) -> Space:
        return self.config.method.space(self.source.dims)

    @property
    def notes(self) -> list[str]:
        box = self.source.box
        if not box or self.space.periods is not None:
            return self.source.notes
        sides = f"{box[0]:.10g}" if len(set(box)) == 1 else list(box)
        note = f"The file's BoxSize is {sides}, but the box is taken as open, not periodic."
        if "periodic" in declared(self.config.method):
            note += f" To join clusters across its faces, set method.periodic: {sides}."
        return [*self.source.notes, note]

    @property
    def warnings(self) -> list[str]:
        return list(filter(None, [self.space.degrees_warning(self.source.column_names)]))

    @property
    def rows_per_rank(self) -> int:
        return -(-self.source.rows // self.ranks)

    @property
    def row_bytes(self) -> int:
        """Of one row as it is read."""
        return sum(
            each.row_bytes for each in self.source.clustered_columns + self.extras.early_columns
        )

    @property
    def preferred_io(self) -> str:
        """The mode to use if every rank sees the files."""
        if self.config.parallel.io != "auto":
            return self.config.parallel.io
        small = self.source.rows * self.row_bytes < SMALL_INPUT_BYTES
        return "root" if small or self.ranks == 1 else "all"

    @property
    def least_memory(self) -> int:
        """Bytes that a rank needs whatever the points are: its rows and their labels."""
        return self.rows_per_rank * (self.row_bytes + LABEL_BYTES)

    @property
    def likely_memory(self) -> int:
        """An estimate of the busiest rank's peak, in bytes."""
        dims, scaled = self.source.dims, self.config.input.scale is not None
        itemsize = 8 if scaled else self.source.dtype.itemsize
        working = self.config.method.bytes_per_point(dims, itemsize, self.ranks)
        return self._memory(scaled * 8 * dims + working)

    @property
    def fragmented_memory(self) -> int:
        """The same where nearly every point is a cluster, so that their table sets the peak."""
        table_row = 8 + 24 * self.source.dims
        copies = 2 if self.ranks == 1 else 3  # as tallied, as sent, and as finished
        return max(self._memory(2 * LABEL_BYTES + copies * table_row), self.likely_memory)

    @property
    def least_result_bytes(self) -> int:
        return self.source.rows * LABEL_BYTES

    def disk_shortage(self) -> str | None:
        """What to tell the user if the result cannot fit."""
        if self.config.output.path is None:
            return None
        folder = check_place(Path(self.config.output.path), overwrite=True)
        disk = shutil.disk_usage(folder)
        if disk.total == 0 or disk.free > self.least_result_bytes:  # some mounts report no size
            return None
        return (
            f"The result needs over {in_bytes(self.least_result_bytes)}, but the disk of {folder} "
            f"has {in_bytes(disk.free)} free. Free some space, or change output.path."
        )

    def _memory(self, working_bytes: float) -> int:
        rows = self.rows_per_rank * (self.row_bytes + working_bytes)
        return int(PROCESS_BYTES + MPI_BYTES * (self.ranks > 1) + rows)


def scale_of(config: Config) -> Scale:
    scale = config.input.scale
    return np.array(scale) if isinstance(scale, list) else scale


def fewest_ranks(rows: int) -> int:
    return max(-(-rows // pipeline.MAX_POINTS_PER_RANK), 1)
