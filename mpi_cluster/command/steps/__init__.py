"""What a job does between the clustering and the writing, in order."""

from mpi_cluster.command.steps.base import Step
from mpi_cluster.command.steps.describing import ForReport, Hierarchy, Origins, Sweep
from mpi_cluster.command.steps.members import Members
from mpi_cluster.command.steps.overdensity import Overdensity
from mpi_cluster.command.steps.shapes import Shape, Tracks
from mpi_cluster.command.steps.statistics import Statistics

STEPS: list[type[Step]] = [
    ForReport,
    Origins,
    Sweep,
    Shape,
    Overdensity,
    Tracks,
    Statistics,
    Members,
    Hierarchy,
]
