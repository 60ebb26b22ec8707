"""Opening environments, and the one view that a training loop has of them."""
