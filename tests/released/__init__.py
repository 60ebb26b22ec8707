"""Files and pickles that a release wrote. They are never rewritten."""

from pathlib import Path

RELEASED = Path(__file__).with_name("0.1.0")
