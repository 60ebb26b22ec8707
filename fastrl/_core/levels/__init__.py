"""The level simulator, its player and the tile-pattern counts."""
