"""Files and pickles that each release wrote. They are never rewritten."""

from pathlib import Path

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/expected.json"))
RELEASED = RELEASES[0]  # the oldest, whose files need every migration
