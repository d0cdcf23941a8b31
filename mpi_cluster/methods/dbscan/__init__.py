"""Exact DBSCAN. `driver` has the steps across ranks; a linker takes them on one kind of index."""
