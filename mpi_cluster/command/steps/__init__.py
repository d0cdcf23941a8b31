"""What a job does between the clustering and the writing, in order."""

from mpi_cluster.command.steps.base import Step
from mpi_cluster.command.steps.describing import HierarchyStep, OriginsStep, ReportStep, SweepStep
from mpi_cluster.command.steps.members import MembersStep
from mpi_cluster.command.steps.overdensity import OverdensityStep
from mpi_cluster.command.steps.shapes import ShapeStep, TracksStep
from mpi_cluster.command.steps.statistics import StatisticsStep

STEPS: list[type[Step]] = [
    ReportStep,
    OriginsStep,
    SweepStep,
    ShapeStep,
    OverdensityStep,
    TracksStep,
    StatisticsStep,
    MembersStep,
    HierarchyStep,
]
