"""Exact DBSCAN on any number of ranks. `driver` has the steps; a linker does them on one block."""

from mpi_cluster.density.driver import bytes_per_point, dbscan

__all__ = ["bytes_per_point", "dbscan"]
