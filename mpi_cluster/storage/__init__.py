"""HDF5 in and out. No other package imports h5py."""
