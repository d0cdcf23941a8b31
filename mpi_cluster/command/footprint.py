"""The memory and the disk space that a planned job needs."""

from dataclasses import dataclass
from pathlib import Path

from mpi_cluster.base.machine import free_disk, process_limit
from mpi_cluster.base.wording import in_bytes
from mpi_cluster.command.plan import Plan
from mpi_cluster.storage.places import check_place

# Measured: Python with its libraries, the buffers for reading and writing, and MPI.
PROCESS_BYTES = 90_000_000
MPI_BYTES = 30_000_000
# Measured, for the formats that need more: the library, and its buffers once a file is large.
READER_BYTES = {
    "text": (40_000_000, 140_000_000),
    "parquet": (40_000_000, 70_000_000),
    "las": (20_000_000, 60_000_000),
    "pandas_store": (90_000_000, 70_000_000),
}
PARQUET_WRITER_BYTES, TABLE_WRITER_BYTES = (40_000_000, 190_000_000), (30_000_000, 40_000_000)
BUFFERED_CELL_BYTES = 64  # the most that those buffers hold for each cell of the input
DRAWING_BYTES = {"report": 230_000_000, "explorer": 300_000_000}  # once the clustering is done
# Measured: addresses that are mapped after the survey and never touched, for `ulimit -v`.
LATE_ADDRESSES, THREAD_ADDRESSES = 120_000_000, 16_000_000
# Measured, for ranks that take turns: pages left from the turn before, and for each rank its heap,
# and the scratch space that it loses to whole granules.
TURNS_BYTES, WAITING_RANK_BYTES, RANK_SCRATCH_BYTES = 20_000_000, 400_000, 30_000_000
SAFETY_FACTOR = 1.2  # for uneven blocks, and for the estimate's own error
SIZE_KEYS = ("min_samples", "min_cluster_size")  # which bound how small a cluster is
STORED_LABEL_BYTES = 4  # int32, up to 2^31 clusters
# Measured, while attaching: for each point of the halos' type, and for each of the other.
MEMBER_BYTES, ATTACHED_BYTES = 40, 110


@dataclass(frozen=True)
class Footprint:
    """Of one process, in bytes."""

    plan: Plan
    turns: int = 1  # its ranks, of which one is in memory at a time

    @property
    def ranks(self) -> int:
        return self.plan.ranks * self.turns

    @property
    def rows(self) -> int:
        """Of each rank."""
        return -(-self.plan.rows // self.ranks)

    @property
    def least_memory(self) -> int:
        """What a rank needs whatever the points are: its rows and their labels."""
        return self.rows * (self.plan.screening.row_bytes + STORED_LABEL_BYTES)

    @property
    def likely_memory(self) -> int:
        """An estimate of the busiest process's peak."""
        return self._peak(self.array_memory)

    @property
    def safe_memory(self) -> int:
        """The same, with SAFETY_FACTOR."""
        return self._peak(int(SAFETY_FACTOR * self.array_memory))

    @property
    def cautious_memory(self) -> int:
        """The same for `cautious_arrays`. It decides the number of turns."""
        return self._peak(self.cautious_arrays)

    @property
    def whole_memory(self) -> int:
        """What must fit for it to take no turns. Under `ulimit` it may have nowhere to spill."""
        return self.cautious_memory if process_limit() else self.safe_memory

    def late_addresses(self, threads: int) -> int:
        """What the job will map after its survey, but need not have resident."""
        undivided = self.plan.config.method.undivided_bytes(self.plan.source.rows)
        return LATE_ADDRESSES + threads * THREAD_ADDRESSES + undivided

    @property
    def least_scratch(self) -> int:
        return self.turns * self.least_memory

    @property
    def likely_scratch(self) -> int:
        return self.turns * (int(SAFETY_FACTOR * self.array_memory) + RANK_SCRATCH_BYTES)

    @property
    def array_memory(self) -> int:
        """An estimate of the peak of one rank's arrays."""
        source = self.plan.source
        dims, scaled = source.dims, self.plan.config.input.scale is not None
        itemsize = 8 if scaled else source.dtype.itemsize
        # The points are copied, with an axis for each of these.
        roles = len(list(filter(None, [source.group, source.time])))
        itemsize = 8 if source.time else itemsize
        working = self.plan.config.method.bytes_per_point(dims, itemsize, self.ranks)
        working += self.plan.config.method.bytes_for_roles(source.roles)
        working = (working + bool(roles) * dims * itemsize) * (1 + roles / dims)
        for other in filter(None, (step.screening for step in self.plan.attached)):  # each in turn
            share = other.source.rows / max(source.rows, 1)
            working = max(working, MEMBER_BYTES + share * (other.row_bytes + ATTACHED_BYTES))
        for step in self.plan.steps:
            working = max(working, STORED_LABEL_BYTES + step.bytes_per_point(dims * itemsize))
        return self._arrays(scaled * 8 * dims + working)

    @property
    def fragmented_memory(self) -> int:
        """The same where nearly every point is a cluster, so that their table sets the peak."""
        return self._peak(max(self._with_table(1), self.array_memory))

    @property
    def least_result_bytes(self) -> int:
        copies = 1 + bool(self.plan.source.group) + self.plan.config.method.levels
        return self.plan.source.rows * STORED_LABEL_BYTES * copies

    def disk_shortage(self) -> str | None:
        """What to tell the user if the result cannot fit."""
        if self.plan.config.output.path is None:
            return None
        folder = check_place(Path(self.plan.config.output.path), overwrite=True)
        if (free := free_disk(folder)) > self.least_result_bytes:
            return None
        return (
            f"The result needs over {in_bytes(self.least_result_bytes)}, but the disk of {folder} "
            f"has {in_bytes(free)} free. Free some space, or change output.path."
        )

    @property
    def cautious_arrays(self) -> int:
        """With the margin, and with room for a table of clusters as small as given keys allow."""
        sizes = [self.plan.config.value(f"method.{key}") for key in SIZE_KEYS]
        table = self._with_table(max(sizes)) if all(isinstance(it, int) for it in sizes) else 0
        return max(int(SAFETY_FACTOR * self.array_memory), table)

    def _with_table(self, cluster_size: int) -> int:
        table_row = 8 + 24 * self.plan.source.dims  # the size, the centroid and two corners
        copies = 2 if self.ranks == 1 else 3  # as summed, as sent, and as finished
        return self._arrays(2 * STORED_LABEL_BYTES + copies * table_row / cluster_size)

    @property
    def _libraries(self) -> list[tuple[int, int]]:
        output, reader = self.plan.config.output, self.plan.source.format.reader.partition(".")[0]
        found = [READER_BYTES.get(reader)]
        for suffix in {copy.path.suffix.lower() for copy in self.plan.copies}:
            found += [{".parquet": PARQUET_WRITER_BYTES, ".csv": READER_BYTES["text"]}.get(suffix)]
        return list(
            filter(None, [*found, TABLE_WRITER_BYTES if output.table or output.outlines else None])
        )

    @property
    def _pages(self) -> list[str]:
        return [page for page in DRAWING_BYTES if getattr(self.plan.config.output, page)]

    def _peak(self, arrays: int) -> int:
        source, libraries = self.plan.source, [(0, 0), *self._libraries]
        most = BUFFERED_CELL_BYTES * source.rows * max(source.dims, len(source.first.fields))
        loaded = max(library for library, _ in libraries)
        working = arrays + min(max(buffers for _, buffers in libraries), most)
        if self.turns > 1:
            working += TURNS_BYTES + self.turns * WAITING_RANK_BYTES
        working = max([working, *(DRAWING_BYTES[page] + loaded for page in self._pages)])
        return PROCESS_BYTES + MPI_BYTES * (self.plan.ranks > 1) + loaded + working

    def _arrays(self, working_bytes: float) -> int:
        return int(self.rows * (self.plan.screening.row_bytes + working_bytes))
