"""CSV, TSV and blank-separated tables."""
