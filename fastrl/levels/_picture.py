"""A picture of a level in flat colours, with the player's path and failures."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrl._util.extras import require
from fastrl._util.files import StrPath, atomic_write
from fastrl.levels._game import Playthrough
from fastrl.levels._level import Level, as_level
from fastrl.levels._survey import Survey, as_trace

SKY, PATH, FAILURE = (236, 243, 248), (24, 84, 214), (226, 28, 52)
_COLOURS = {
    "XD": (112, 92, 76),
    "#": (148, 128, 108),
    "SCUL": (198, 124, 84),
    "Q!@?": (236, 170, 40),
    "12": (208, 204, 190),
    "%": (96, 150, 142),
    "|": (208, 226, 222),
    "tT<>[]": (76, 154, 86),
    "Bb*": (58, 62, 72),
    "o": (240, 200, 40),
    "gEGkKrRyY": (138, 62, 160),
    "MF": (30, 30, 30),
}
_SMALL = "ogEGkKrRyYMF"  # drawn with a margin, since they fill no cell
_PALETTE = [SKY, PATH, FAILURE, *_COLOURS.values()]
_TILE_PIXELS = 8
_LINE_GAP = 16  # video encoders want sizes that are multiples of 16
_MAX_IMAGE_WIDTH = 32_768


def save_picture(level: Level | str | Survey, path: StrPath, game: Playthrough | None = None) -> None:
    """Write a PNG of a level, with Mario's path in blue and a red cross on each failure. Needs `plot`.

    Args:
        level: A level, its text, or a `Survey`, all of whose attempts are drawn.
        path: The file to write.
        game: A game to draw on the level.
    """
    if game is not None and not isinstance(game, Playthrough):
        raise TypeError(f"game must be a Playthrough, got {type(game).__name__}.")
    image = draw(level, game)
    with atomic_write(path) as file:
        image.save(file, "PNG", compress_level=3)


def draw(level: Level | str | Survey, game: Playthrough | None = None) -> Any:
    """A Pillow image with a palette."""
    games = [] if game is None else [(0, game)]
    if isinstance(level, Survey):
        games += zip([0, *level.restarts], level.attempts, strict=False)
        level = level.level
    level = as_level("level", level)
    images, drawing = (
        require(f"PIL.{module}", extra="plot", purpose="A level's picture")
        for module in ("Image", "ImageDraw")
    )
    scale = max(1, min(_TILE_PIXELS, _MAX_IMAGE_WIDTH // level.width))
    pixels = _sprites(scale)[level.tiles].transpose(0, 2, 1, 3).reshape(level.height * scale, -1)
    image = images.frombytes("P", pixels.shape[::-1], pixels.tobytes())
    image.putpalette([channel for colour in _PALETTE for channel in colour])
    pen = drawing.Draw(image)
    for column, each in games:
        _draw_game(pen, image.size, scale, column, each)
    return image


def wrapped(played: Survey, columns: int, lines: int) -> NDArray[np.uint8]:
    """An RGB picture of a level that is broken, like text, into `lines` of `columns`. The rest is white."""
    pixels = np.asarray(draw(played).convert("RGB"))
    height, width = pixels.shape[0] + _LINE_GAP, columns * _TILE_PIXELS
    page = np.full((lines, height, width, 3), 255, np.uint8)
    for line, start in zip(page, range(0, pixels.shape[1], width), strict=False):
        part = pixels[:, start : start + width]
        line[: part.shape[0], : part.shape[1]] = part
    return page.reshape(-1, width, 3)


def _sprites(scale: int) -> Any:
    """For each character code, a square of indices into the palette."""
    sprites = np.zeros((256, scale, scale), np.uint8)
    for characters, colour in _COLOURS.items():
        for character in characters:
            margin = scale // 4 if character == "o" else scale // 8 if character in _SMALL else 0
            sprites[ord(character), margin : scale - margin, margin : scale - margin] = _PALETTE.index(colour)
    return sprites


def _draw_game(pen: Any, size: tuple[int, int], scale: int, column: int, game: Playthrough) -> None:
    centres = np.add(as_trace("trace", game.trace), (16 * column, -6))  # a trace follows his feet
    points = (centres * (scale / 16)).clip(0, np.subtract(size, 1))
    if len(points) > 1:
        pen.line(points.ravel().tolist(), fill=_PALETTE.index(PATH), width=max(1, scale // 4))
    if len(points) and (game.failure or game.status in ("LOSE", "TIME_OUT")):
        arm = max(2, scale * 3 // 4)
        x, y = np.minimum(np.maximum(points[-1], arm), np.subtract(size, arm + 1)).tolist()
        for slope in (-arm, arm):
            pen.line([x - arm, y - slope, x + arm, y + slope], fill=_PALETTE.index(FAILURE), width=3)
