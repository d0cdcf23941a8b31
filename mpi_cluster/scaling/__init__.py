"""Speedup against ranks or nodes, and the batch script that SLURM runs."""
