"""Training over many seeds, and comparing runs.

Importing this package loads neither torch nor Gymnasium.
"""

from fastrl.experiments._compare import compare
from fastrl.experiments._comparison import Comparison, Summary
from fastrl.experiments._seed_runs import SeedResults
from fastrl.experiments._seeds import train_seeds

__all__ = ["Comparison", "SeedResults", "Summary", "compare", "train_seeds"]
