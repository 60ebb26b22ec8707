"""The ring buffer and its faces."""
