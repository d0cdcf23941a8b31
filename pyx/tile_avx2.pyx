"""The vector routines for AVX2."""

include "tile.pxi"
