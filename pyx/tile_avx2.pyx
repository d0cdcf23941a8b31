"""tile.pxi for AVX2."""

include "tile.pxi"
