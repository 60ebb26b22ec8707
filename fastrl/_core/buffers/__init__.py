"""Kernels under the buffers: the row layout, the ring, and what replay adds to it."""
