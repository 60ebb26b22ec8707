"""Plain definitions of what the kernels compute. Nothing here imports fastrl."""
