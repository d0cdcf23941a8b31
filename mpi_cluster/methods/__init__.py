"""The clustering methods. Each has a folder of its name, whose `method` has the class listed."""

from importlib import import_module
from typing import Literal

from mpi_cluster.methods.base import Method

# Imported on demand, so that a job pays only for its own method's libraries.
METHODS = {
    "auto": "Auto",
    "dbscan": "Dbscan",
    "hdbscan": "Hdbscan",
    "peaks": "PeakClimbing",
    "snn": "Snn",
    "fof": "Fof",
    "af-dbscan": "AfDbscan",
    "curd": "Curd",
    "grid-gradient": "GradientGrid",
    "grid-density": "DensityGrid",
}
# A job that names no method runs the first, or the second if it asks for more than the first has.
DEFAULT_METHOD, EPS_METHOD = "auto", "dbscan"


def method_class(name: str) -> type[Method]:
    module = import_module(f"{__name__}.{name.replace('-', '_')}.method")
    found: type[Method] = getattr(module, METHODS[name])
    return found


def methods_that_predict() -> str:
    return ", ".join(name for name in METHODS if method_class(name).rule_tables is not None)


def methods_that(verb: Literal["reads", "gives"], column: str) -> str:
    """Their names, for a message."""
    return ", ".join(name for name in METHODS if column in getattr(method_class(name), verb))
