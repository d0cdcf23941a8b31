"""The memory and the disk space that a planned job needs."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from mpi_cluster.base.wording import in_bytes
from mpi_cluster.command.plan import Plan
from mpi_cluster.storage.atomic import check_place

# Measured: Python with its libraries, the buffers for reading and writing, and MPI.
PROCESS_BYTES = 90_000_000
MPI_BYTES = 30_000_000
STORED_LABEL_BYTES = 4  # int32, up to 2^31 clusters
# Measured, while attaching: for each point of the halos' type, and for each of the other.
MEMBER_BYTES, ATTACHED_BYTES = 40, 110


@dataclass(frozen=True)
class Footprint:
    plan: Plan

    @property
    def least_memory(self) -> int:
        """Bytes that a rank needs whatever the points are: its rows and their labels."""
        return self.plan.rows_per_rank * (self.plan.screening.row_bytes + STORED_LABEL_BYTES)

    @property
    def likely_memory(self) -> int:
        """An estimate of the busiest rank's peak, in bytes."""
        source = self.plan.source
        dims, scaled = source.dims, self.plan.config.input.scale is not None
        itemsize = 8 if scaled else source.dtype.itemsize
        # The points are copied, with an axis for each of these.
        roles = len(list(filter(None, [source.group, source.time])))
        itemsize = 8 if source.time else itemsize
        working = self.plan.config.method.bytes_per_point(dims, itemsize, self.plan.ranks)
        working = (working + bool(roles) * dims * itemsize) * (1 + roles / dims)
        for other in filter(None, (step.screening for step in self.plan.attached)):  # each in turn
            share = other.source.rows / max(source.rows, 1)
            working = max(working, MEMBER_BYTES + share * (other.row_bytes + ATTACHED_BYTES))
        return self._memory(scaled * 8 * dims + working)

    @property
    def fragmented_memory(self) -> int:
        """The same where nearly every point is a cluster, so that their table sets the peak."""
        table_row = 8 + 24 * self.plan.source.dims
        copies = 2 if self.plan.ranks == 1 else 3  # as tallied, as sent, and as finished
        return max(self._memory(2 * STORED_LABEL_BYTES + copies * table_row), self.likely_memory)

    @property
    def least_result_bytes(self) -> int:
        copies = 1 + bool(self.plan.source.group) + self.plan.config.method.levels
        return self.plan.source.rows * STORED_LABEL_BYTES * copies

    def disk_shortage(self) -> str | None:
        """What to tell the user if the result cannot fit."""
        if self.plan.config.output.path is None:
            return None
        folder = check_place(Path(self.plan.config.output.path), overwrite=True)
        disk = shutil.disk_usage(folder)
        if disk.total == 0 or disk.free > self.least_result_bytes:  # some mounts report no size
            return None
        return (
            f"The result needs over {in_bytes(self.least_result_bytes)}, but the disk of {folder} "
            f"has {in_bytes(disk.free)} free. Free some space, or change output.path."
        )

    def _memory(self, working_bytes: float) -> int:
        rows = self.plan.rows_per_rank * (self.plan.screening.row_bytes + working_bytes)
        return int(PROCESS_BYTES + MPI_BYTES * (self.plan.ranks > 1) + rows)
