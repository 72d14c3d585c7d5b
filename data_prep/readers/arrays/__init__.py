"""Arrays: NumPy, MATLAB, BART, HDF5 and the public data sets kept in them."""
