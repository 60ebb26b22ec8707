"""Cython, C and Numba kernels. Private, and independent of the rest of fastrl."""
