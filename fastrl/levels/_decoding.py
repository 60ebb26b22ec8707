"""Calling a decoder, ours or the user's, and checking what it gives."""

import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastrl._core.checks import as_numbers, describe, is_iterable
from fastrl.levels._level import SEGMENT_WIDTH, Level, as_member
from fastrl.levels._tiles import CLASSES, Tiles

Decoder: TypeAlias = Callable[[Any], Any]
SEGMENT = (16, SEGMENT_WIDTH)
_SHAPES = (SEGMENT, (len(CLASSES), *SEGMENT), (*SEGMENT, len(CLASSES)))
_NAME = "decode(latents)"


def segments_of(decode: Decoder, latents: NDArray[np.float32], wanted: list[int]) -> list[Tiles]:
    """The segments of the `wanted` rows. The decoder gets all of them, so its batch has a fixed size."""
    torch, count = sys.modules.get("torch"), len(latents)
    is_module = torch is not None and isinstance(decode, torch.nn.Module)
    batch = _call_module(torch, decode, latents.copy()) if is_module else decode(latents.copy())
    if hasattr(batch, "shape") and getattr(batch, "dtype", object) != np.object_:
        batch = as_numbers(_NAME, batch)
        if batch.shape not in [(count, *shape) for shape in _SHAPES]:
            classes, *scores = (str((count, *shape)) for shape in _SHAPES)
            raise ValueError(
                f"{_NAME} must have shape {classes} for classes, or {' or '.join(scores)} for scores, "
                f"got {batch.shape}."
            )
    elif isinstance(batch, str | bytes | Level | Mapping) or not is_iterable(batch):
        raise TypeError(f"{_NAME} must be an array, a tensor or a list of levels, got {describe(batch)}.")
    elif len(batch := list(batch)) != count:
        raise ValueError(f"{_NAME} must hold a segment for each of {count} latents, got {len(batch)}.")
    return [_segment(f"{_NAME}[{index}]", batch[index]) for index in wanted]


def _segment(name: str, value: object) -> Tiles:
    tiles = as_member(name, as_numbers(name, value) if isinstance(value, list) else value).tiles
    if tiles.shape != SEGMENT:
        raise ValueError(
            f"{name} must have {SEGMENT[0]} rows and {SEGMENT[1]} columns, got shape {tiles.shape}."
        )
    return tiles


def _call_module(torch: Any, module: Any, latents: NDArray[np.float32]) -> Any:
    """In training mode, batch norm and dropout would make a segment depend on more than its latent."""
    inputs = torch.from_numpy(latents)
    if (like := next((each for each in module.parameters() if each.is_floating_point()), None)) is not None:
        inputs = inputs.to(like)
    training = [part for part in module.modules() if getattr(part, "training", False)]
    try:
        for part in training:
            part.training = False
        with torch.no_grad():
            return module(inputs)
    finally:
        for part in training:
            part.training = True
