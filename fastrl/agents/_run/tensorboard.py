"""A run's metrics in TensorBoard, if that is installed. Nothing that goes wrong here ends the run."""

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any


class Board:
    def __init__(self, folder: Path, rows: Iterable[Mapping[str, float]]) -> None:
        """Starts anew from `rows`, so that each step appears once however the run was cut and resumed."""
        self._writer: Any = None
        with self._optional():
            if find_spec("tensorboard") is not None:
                from tensorboard.summary import Writer

                for old in folder.glob("events.out.tfevents.*"):
                    old.unlink()
                self._writer = Writer(str(folder))
        for row in rows:
            self.add(row)

    def add(self, row: Mapping[str, float]) -> None:
        (_, step), *others = row.items()
        if self._writer is not None:
            with self._optional():
                for name, value in others:
                    if not math.isnan(value):
                        self._writer.add_scalar(name, value, step)

    def close(self) -> None:
        if self._writer is not None:
            with self._optional():
                self._writer.close()

    @contextmanager
    def _optional(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            writer, self._writer = self._writer, None
            with suppress(Exception):
                writer.close()
            warnings.warn(f"TensorBoard's files are left out: {error!r}", stacklevel=2)
