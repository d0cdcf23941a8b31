"""Frames that pandas saved with `to_hdf`."""
