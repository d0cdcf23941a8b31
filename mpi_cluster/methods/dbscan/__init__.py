"""Exact DBSCAN. `driver` has the steps across ranks; a linker does them on one block."""
