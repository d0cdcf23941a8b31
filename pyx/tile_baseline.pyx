"""The vector routines for any processor."""

include "tile.pxi"
