"""All that can be known of a job before a point is read. It needs no MPI."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from mpi_cluster import pipeline
from mpi_cluster.base.parameters import declared, listed
from mpi_cluster.command.added_columns import AddedColumns
from mpi_cluster.command.arguments import EarlierJob
from mpi_cluster.command.outputs import check_outputs
from mpi_cluster.command.settings import Config
from mpi_cluster.command.steps import STEPS
from mpi_cluster.command.steps.attaching import AttachStep, plan_attached
from mpi_cluster.command.steps.base import Step, columns_of
from mpi_cluster.command.units import with_units
from mpi_cluster.domain.breakpoints import check_breakpoints
from mpi_cluster.points.angles import planar_warning
from mpi_cluster.points.space import Space
from mpi_cluster.tables.fingerprints import file_checksums, fingerprint_of
from mpi_cluster.tables.particles import SurveyedBox, preferring
from mpi_cluster.tables.screening import Screening
from mpi_cluster.tables.source import Source

if TYPE_CHECKING:
    from mpi_cluster.command.steps.predicting import PredictStep
    from mpi_cluster.tables.labelled import LabelledCopy

# Below this, one reader and a scatter beat every rank opening the files.
SMALL_INPUT_BYTES = 1 << 26


@dataclass(frozen=True)
class Plan:
    config: Config
    screening: Screening  # what is read with the points
    steps: list[Step]
    added: AddedColumns
    copies: list["LabelledCopy"]  # the labelled files
    fingerprint: str
    ranks: int
    checksums: tuple[bool, Sequence[int]]  # for other ranks to know their files by
    predict: "PredictStep | None" = (
        None  # the step that labels the points, if they are not clustered
    )

    @classmethod
    def survey(
        cls,
        config: Config,
        config_path: str | None,
        ranks: int | None,
        earlier: EarlierJob | None = None,
    ) -> "Plan":
        """Refuse a job that cannot work. Without `ranks`, plan for the fewest that can do it."""
        if earlier:
            from mpi_cluster.command.prediction import plan_prediction

            config, source, predict = plan_prediction(config, earlier)
        else:
            source, predict = Source.survey(preferring(config.method.dataset, config.input)), None
            config = replace(config, method=config.method.in_box(SurveyedBox(source)))
            config, source = with_units(config, source)
        output, ranks = config.output, ranks or fewest_ranks(source.rows)
        shape = source.rows, source.dims
        # Under a budget, ranks that take turns make up any number.
        enough = max(ranks, fewest_ranks(source.rows)) if config.parallel.bytes else ranks
        pipeline.check_job(config.method, *shape, enough, source.roles, config.scale)
        space, added = config.method.space(source.dims), AddedColumns.of(config)
        check_breakpoints(config.parallel.breakpoints or {}, source.dims)
        own, attached = plan_attached(config, source)
        steps = [*filter(None, (kind.planned(own, source) for kind in STEPS)), *attached]
        steps += [predict] if predict else []
        screening = Screening.of(source, columns_of(steps))
        copies = []
        if output.labelled:
            from mpi_cluster.tables.labelled import plan_copies

            place = output.labelled, output.labelled_is_folder
            may_replace = output.overwrite and "output.label_column" in config.given
            copies = plan_copies(source, *place, added.names, may_replace)
        inputs = [*listed(config_path), *listed(source.resolved.path), *source.files]
        check_outputs(output, copies, space, inputs + (predict.files if predict else []))
        checksums = file_checksums(source) if ranks > 1 else (False, [])
        known_by = fingerprint_of(source), ranks, checksums
        return cls(config, screening, steps, added, copies, *known_by, predict)

    @property
    def source(self) -> Source:
        return self.screening.source

    @property
    def rows(self) -> int:
        """Of all that it holds at once."""
        return self.source.rows + (self.predict.screening.source.rows if self.predict else 0)

    @property
    def attached(self) -> list[AttachStep]:
        return [step for step in self.steps if isinstance(step, AttachStep)]

    @property
    def space(self) -> Space:
        return self.config.method.space(self.source.dims)

    @property
    def notes(self) -> list[str]:
        box = self.source.box
        notes = [*self.source.notes, *(note for step in self.attached for note in step.notes)]
        if self.predict:
            return [*notes, *self.predict.notes]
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
        if self.predict:  # the metric is not this job's to choose
            return []
        return listed(planar_warning(self.space.metric, source.column_names, source.column_units))

    @property
    def rows_per_rank(self) -> int:
        return -(-self.source.rows // self.ranks)

    @property
    def preferred_io(self) -> str:
        """The mode to use if every rank sees the files."""
        if self.config.parallel.io != "auto":
            return self.config.parallel.io
        small = self.rows * self.screening.row_bytes < SMALL_INPUT_BYTES
        return "root" if small or self.ranks == 1 else "all"


def fewest_ranks(rows: int) -> int:
    return max(-(-rows // pipeline.MAX_POINTS_PER_RANK), 1)
