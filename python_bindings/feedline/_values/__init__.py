"""Moves values between processes and libraries: pickles, exceptions, CUDA and Parquet."""
