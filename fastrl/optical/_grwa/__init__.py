"""The interface of Boyuan Yan's GRWA. Its `RwaGame` is in `_game.py`, the module that pickles name."""
