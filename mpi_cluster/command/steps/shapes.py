"""`output.shape` and `output.tracks`: more columns for the cluster table, from the points."""

from dataclasses import dataclass
from typing import Self

from mpi_cluster import pipeline
from mpi_cluster.base.parameters import declared, listed
from mpi_cluster.command.outcome import Outcome
from mpi_cluster.command.settings import Config
from mpi_cluster.command.steps.base import Step
from mpi_cluster.command.steps.members import identifier_column, identifiers
from mpi_cluster.errors import UserError
from mpi_cluster.points.space import PLANAR
from mpi_cluster.tables.columns import Column
from mpi_cluster.tables.source import Source


def shape_bytes(point_bytes: int) -> float:
    """Measured, for each point."""
    return 50 + 2 * point_bytes


@dataclass(frozen=True)
class ShapeStep(Step):
    stage = "shapes"

    tabled: bool  # or else only the outlines are wanted, which their writer finds

    @classmethod
    def planned(cls, config: Config, source: Source) -> Self | None:
        if config.output.outlines and source.dims not in PLANAR:
            raise UserError(
                f"output.outlines needs points in 2 or 3 columns, not {source.dims}. Remove it."
            )
        return cls(config.output.shape) if config.output.shape or config.output.outlines else None

    def bytes_per_point(self, point_bytes: int) -> float:
        return shape_bytes(point_bytes)

    def run(self, outcome: Outcome) -> None:
        from mpi_cluster.clusters.origins import durations

        if not self.tabled:
            return
        columns = outcome.shapes.columns() | {"peak_row": outcome.input_peak_rows}
        outcome.columns.update(columns | durations(outcome.origins))


@dataclass(frozen=True)
class TracksStep(Step):
    stage = "tracks"

    ids: Column | None  # to follow the members by; the step for the members asks for them
    distance: float | None  # or else eps

    @classmethod
    def planned(cls, config: Config, source: Source) -> Self | None:
        tracks, method = config.output.tracks, config.method
        if tracks is False:
            return None
        if not source.group:
            raise UserError(
                "output.tracks follows clusters from each group to the next. Set input.group to "
                "the column of frames or snapshots, or to file."
            )
        ids = identifier_column(config, source)
        if tracks is True and ids is None and "eps" not in declared(method):
            raise UserError(
                f"Method {method.name} has no eps to follow clusters by. Set output.tracks to the "
                "farthest that a point moves between groups, or output.members to a column of "
                "identifiers."
            )
        return cls(ids, None if tracks is True else tracks)

    def bytes_per_point(self, point_bytes: int) -> float:
        return 80 if self.ids else 40 + 5 * point_bytes  # measured with two groups, the worst

    def run(self, outcome: Outcome) -> None:
        from mpi_cluster.clusters import tracks

        assert outcome.share.groups is not None
        cloud = tracks.in_natural_order(outcome.cloud, outcome.share.groups)
        clustering, scale = outcome.clustering, outcome.scale
        if self.ids:
            ids = identifiers(outcome.share, self.ids)[0]
            flows = tracks.flows_by_identifier(cloud, clustering.labels, ids)
        else:
            distance = self.distance or (clustering.count and listed(clustering.chosen["eps"])[0])
            cloud, space = pipeline.checked(cloud, scale), outcome.space.scaled(scale)
            flows = tracks.flows_by_position(cloud, clustering.labels, space, distance)
        outcome.columns.update(tracks.tracks_of(cloud, clustering.count, flows))
