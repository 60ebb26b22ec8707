"""What surrounds an algorithm: its settings, folder, metrics, evaluation, checkpoints and signals."""
