"""Benchmarks of the data path. Each row has a plain NumPy baseline, and needs no other peer."""
