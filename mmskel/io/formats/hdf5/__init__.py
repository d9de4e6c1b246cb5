"""The HDF5 files of animal trackers. They are read with h5py, which never unpickles."""
