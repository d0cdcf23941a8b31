"""AF-DBSCAN: its paper's rule for the parameters, and its seeds."""
