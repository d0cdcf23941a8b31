"""tile.pxi for AVX-512."""

include "tile.pxi"
