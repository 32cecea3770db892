"""Moves values between processes and libraries: pickles, tables, images and CUDA."""
