"""The vector routines for AVX2."""

include "routines.pxi"
