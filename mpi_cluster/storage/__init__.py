"""The result file, and writing files whole or not at all."""
