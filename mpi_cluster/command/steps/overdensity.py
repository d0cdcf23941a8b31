"""`method.overdensity`: each halo's mass and radius, from the particles of every type."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mpi_cluster import pipeline
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.command.outcome import Outcome
from mpi_cluster.command.reading import Share, read_share
from mpi_cluster.command.settings import Config
from mpi_cluster.command.steps.base import Step
from mpi_cluster.errors import UserError
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.groups import UNKNOWN
from mpi_cluster.tables.columns import Column
from mpi_cluster.tables.particles import SurveyedBox, is_coarse, mass_column, other_types
from mpi_cluster.tables.screening import Screening
from mpi_cluster.tables.source import Source

KEY = "method.overdensity"


@dataclass(frozen=True)
class OverdensityStep(Step):
    stage = "overdensity"

    contrast: float
    masses: dict[str, Column]  # of the linked particles: empty, or under KEY
    others: list[Screening]  # of the attached ones, with their masses
    resolved: float  # the share of the box that all these would fill at its mean density
    particles: float  # of all types, for each linked one
    rereads: bool

    @classmethod
    def planned(cls, config: Config, source: Source) -> Self | None:
        if (contrast := config.value(KEY)) is None:
            return None
        sources = [source, *filter(None, other_types(source, config.method.attached).values())]
        masses = [{KEY: it} if (it := mass_column(each, KEY)) else {} for each in sources]
        for each, own in zip(sources, masses, strict=True):
            if not own and len(sources) > 1:
                raise UserError(
                    f"{KEY} adds up the masses of all types, but {each.resolved.dataset} has no "
                    "Masses, and none in Header/MassTable. Add them, or remove method.attach."
                )
        others = list(map(Screening.of, sources[1:], masses[1:]))
        resolved = 1 if any(map(is_coarse, sources)) else SurveyedBox(source).resolved_share()
        particles = sum(each.rows for each in sources) / max(source.rows, 1)
        return cls(contrast, masses[0], others, resolved, particles, bool(others))

    @property
    def columns(self) -> dict[str, Column]:
        return self.masses

    def bytes_per_point(self, point_bytes: int) -> float:
        return self.particles * (90 + 4 * point_bytes)  # measured

    def check(self, share: Share) -> None:
        if KEY in share.held:
            cells, absent = share.held[KEY]
            fault = f"has a mass that is missing or negative, which {KEY} cannot add. Mend it."
            share.cloud.refuse_rows(absent | (cells[:, 0] < 0), fault)

    def run(self, outcome: Outcome) -> None:
        from mpi_cluster.clusters.overdensity import overdense_spheres

        cloud, scale, radii, masses = outcome.cloud, outcome.scale, np.empty(0), np.empty(0)
        if not self.masses:
            cloud.log.note("The input has no Masses, so so_mass counts particles.")
        if outcome.clustering.count:
            particles = self._all_particles(outcome)
            # A rank's linked particles come first among its own.
            rows = outcome.shapes.peak_rows
            ranks = np.searchsorted(cloud.starts, rows, side="right") - 1
            centres = rows + (particles.starts - cloud.starts)[ranks]
            sides = outcome.method.box_sides(cloud.dims) * (1 if scale is None else scale)
            volume = float(np.prod(sides)) * self.resolved
            space = outcome.space.scaled(scale)
            radii, masses = overdense_spheres(particles, space, centres, volume, self.contrast)
        outcome.columns.update(so_radius=radii, so_mass=masses)

    def _all_particles(self, outcome: Outcome) -> Cloud:
        linked, comm, clouds = outcome.share, outcome.cloud.comm, []
        for screening in [None, *self.others]:
            share = linked
            if screening:
                threads = linked.cloud.threads
                share = read_share(screening, linked.access, RunLog(), threads, linked.groups)
            weights = share.held[KEY].cells[:, 0] if self.masses else None
            with share.kept.naming_input_rows(share.cloud):
                self.check(share)
                cloud = pipeline.checked(replace(share.cloud, weights=weights), outcome.scale)
            if screening and cloud.groups is not None:
                cloud = cloud.part(np.flatnonzero(cloud.groups != UNKNOWN))
            clouds.append(cloud)
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(each, name) for each in clouds])
            for name in ("points", "weights", "groups")
            if len(clouds) > 1 and getattr(clouds[0], name) is not None
        }
        starts = comm.starts(sum(len(each.points) for each in clouds))
        return replace(clouds[0], starts=starts, log=RunLog(), breakpoints=None, **joined)
