"""The vector routines for any processor."""

include "routines.pxi"
