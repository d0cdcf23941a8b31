"""What scripts/benchmark.py takes from `mpi_cluster.scaling`."""
