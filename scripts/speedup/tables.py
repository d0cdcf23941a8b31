from mpi_cluster.scaling.tables import markdown_table

__all__ = ["markdown_table"]
