"""The kernels of `fastrl.optical`."""
