"""The clustering methods. To add one, write its module and list it here."""

from importlib import import_module

from mpi_cluster.methods.base import Method

# Imported on demand, so that a job pays only for its own method's libraries.
METHODS = {
    "dbscan": "dbscan.Dbscan",
    "af-dbscan": "af_dbscan.AfDbscan",
    "curd": "curd.Curd",
    "grid-gradient": "grid_gradient.GradientGrid",
    "grid-density": "grid_density.DensityGrid",
}


def method_class(name: str) -> type[Method]:
    module, _, attribute = METHODS[name].partition(".")
    found: type[Method] = getattr(import_module(f"{__name__}.{module}"), attribute)
    return found
