"""Points on ranks: metrics, extent, samples, grids and the spatial index."""
