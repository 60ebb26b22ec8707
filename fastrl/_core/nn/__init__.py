"""Float32 MLPs, the networks that agents make of them, and Adam."""
