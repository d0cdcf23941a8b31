"""An input of any format, in any number of files, as one table."""
