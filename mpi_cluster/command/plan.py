"""All that can be known of a job before a point is read. It needs no MPI."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, cast

import numpy as np

from mpi_cluster import pipeline
from mpi_cluster.base.parameters import declared, listed
from mpi_cluster.command import particles
from mpi_cluster.command.extras import Extras
from mpi_cluster.command.outputs import check_outputs
from mpi_cluster.command.settings import Config
from mpi_cluster.command.units import with_units
from mpi_cluster.domain.breakpoints import check_breakpoints
from mpi_cluster.errors import UserError
from mpi_cluster.points.angles import planar_warning
from mpi_cluster.points.column_scales import Scale
from mpi_cluster.points.space import Space
from mpi_cluster.tables.screening import Screening
from mpi_cluster.tables.source import Source

if TYPE_CHECKING:
    from mpi_cluster.methods.fof.method import Fof
    from mpi_cluster.tables.copies import Copy

# Below this, one reader and a scatter beat every rank opening the files.
SMALL_INPUT_BYTES = 1 << 26


@dataclass(frozen=True)
class Plan:
    config: Config
    source: Source
    screening: Screening
    extras: Extras
    copies: list["Copy"]  # the labelled files
    fingerprint: str
    ranks: int
    attached: dict[str, "Plan | None"] = field(default_factory=dict)  # None where there are none
    checksums: tuple[bool, Sequence[int]] = (False, ())  # for other ranks to know their files by

    @classmethod
    def survey(cls, config: Config, config_path: str | None, ranks: int | None) -> "Plan":
        """Refuse a job that cannot work. Without `ranks`, plan for the fewest that can do it."""
        config, source, others = _survey_points(config)
        config, source = with_units(config, source)
        output = config.output
        ranks = ranks or fewest_ranks(source.rows)
        shape = source.rows, source.dims
        roles = [role for role in ("weights", "group", "time") if getattr(source, role)]
        pipeline.check_job(config.method, *shape, ranks, roles, scale_of(config))
        space = config.method.space(source.dims)
        check_breakpoints(config.parallel.breakpoints or {}, source.dims)
        sources = [source, *filter(None, others.values())]
        outputs = particles.outputs_by_type(output, sources) if sources[1:] else [output]
        readings = [
            (each, Screening.of(each), Extras.of(own, each))
            for each, own in zip(sources, outputs, strict=True)
        ]
        copies = []
        if output.labelled:
            from mpi_cluster.tables.copies import plan_copies

            place = output.labelled, output.labelled_is_folder
            copies = plan_copies(source, *place, [output.label_column])
        inputs = [*listed(config_path), *listed(source.resolved.path), *source.files]
        check_outputs(output, copies, space, inputs)
        plans = (cls(config, *reading, [], "", ranks) for reading in readings[1:])
        attached = {name: next(plans) if each else None for name, each in others.items()}
        checksums = source.part_checksums() if ranks > 1 else cls.checksums
        return cls(config, *readings[0], copies, source.fingerprint(), ranks, attached, checksums)

    @property
    def space(self) -> Space:
        return self.config.method.space(self.source.dims)

    @property
    def notes(self) -> list[str]:
        box, notes = self.source.box, self.source.notes.copy()
        for name, plan in self.attached.items():
            notes += plan.source.notes if plan else [f"The snapshot has no {name} to attach."]
        if not box or self.space.periods is not None:
            return list(dict.fromkeys(notes))
        sides = f"{box[0]:.10g}" if len(set(box)) == 1 else list(box)
        note = f"The file's BoxSize is {sides}, but the box is taken as open, not periodic."
        if "periodic" in declared(self.config.method):
            note += f" To join clusters across its faces, set method.periodic: {sides}."
        return [*notes, note]

    @property
    def warnings(self) -> list[str]:
        source = self.source
        return listed(planar_warning(self.space.metric, source.column_names, source.column_units))

    @property
    def zones(self) -> dict[str, str]:
        """Of the table's columns of dates."""
        group, time = (each and each.zone for each in (self.source.group, self.source.time))
        zones = {"group": group, "first_time": time, "last_time": time, **self.extras.zones}
        return {name: zone for name, zone in zones.items() if zone}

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


def _survey_points(config: Config) -> tuple[Config, Source, dict[str, Source | None]]:
    """The config with what the file settles; the points; and the others that are attached."""
    if config.method.name != "fof":
        return config, Source.survey(config.input), {}
    source = Source.survey(particles.with_dark_matter(config.input))
    method = cast("Fof", config.method)
    if source.partial and method.periodic == "auto":
        raise UserError(
            f"By its header, {source.files[0]} is only part of a snapshot, so fof's mean spacing "
            "would be wrong. Name all the files, as in 'snap.*.hdf5'. For a sample of the whole "
            "box, set method.periodic; for a cut-out, use dbscan with min_samples 1."
        )
    method = method.in_box(source.box)
    others = particles.attached_sources(source, listed(method.attach))
    return replace(config, method=method), source, others


def scale_of(config: Config) -> Scale:
    scale = config.input.scale
    return np.array(scale) if isinstance(scale, list) else scale


def fewest_ranks(rows: int) -> int:
    return max(-(-rows // pipeline.MAX_POINTS_PER_RANK), 1)
