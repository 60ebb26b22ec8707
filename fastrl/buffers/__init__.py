"""The public buffers, and their checkpoints."""
