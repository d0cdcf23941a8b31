"""HDF5, and what netCDF, MATLAB, AnnData and simulation codes keep in it."""
