"""What every step is: planned from the config and the input, and then run on the outcome."""

from typing import Self

from mpi_cluster.command.outcome import Outcome
from mpi_cluster.command.reading import Share
from mpi_cluster.command.settings import Config
from mpi_cluster.tables.columns import Column
from mpi_cluster.tables.source import Source


class Step:
    """Rank 0 plans it and sends it to the others. `check` and `run` are collective."""

    stage = "describe"
    rereads = False  # whether it goes back to the input

    @classmethod
    def planned(cls, config: Config, source: Source) -> Self | None:
        """None if the job does not ask for it. Raises `UserError` for what could not work."""
        raise NotImplementedError

    @property
    def columns(self) -> dict[str, Column]:
        """Those to read with the points, under keys of its own."""
        return {}

    def bytes_per_point(self, point_bytes: int) -> float:
        """Its peak memory beyond the input and the labels. `point_bytes` is one point's size."""
        return 0

    def check(self, share: Share) -> None:
        """Refuse faulty rows, before the clustering."""

    def run(self, outcome: Outcome) -> None:
        raise NotImplementedError


def columns_of(steps: list[Step]) -> dict[str, Column]:
    return {key: column for step in steps for key, column in step.columns.items()}
