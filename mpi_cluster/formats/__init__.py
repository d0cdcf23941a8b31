"""File formats: reading named columns, and writing an input back with labels."""
