"""Readers of other formats than plain HDF5, for the convert command."""
