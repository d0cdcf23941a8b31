"""tile.pxi for any processor."""

include "tile.pxi"
