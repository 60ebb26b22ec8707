"""Writing what an environment draws to a GIF or MP4 file."""

import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from fastrl._core.checks import describe
from fastrl._util.extras import require
from fastrl._util.files import StrPath, as_path, atomic_write
from fastrl.agents._envs.view import Envs, env_name
from fastrl.agents._nn.arrays import Array

_GIF_FRAMES = 1000  # Pillow keeps them all in memory


def as_video_path(video: StrPath) -> Path:
    """Refuses what could not be written."""
    path = as_path("video", video)
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise ValueError(f"video must name a .gif or .mp4 file, got {describe(str(path))}.")
    require("imageio", extra="video", purpose="A video")
    if path.suffix.lower() == ".mp4":
        require("imageio_ffmpeg", extra="video", purpose="An MP4 video")
    return path


def check_renders(env: Any) -> None:
    if "rgb_array" not in (modes := env.metadata.get("render_modes", [])) and env.render_mode != "rgb_array":
        raise ValueError(
            f"video needs an environment that renders 'rgb_array', but {env_name(env)} has the render modes "
            f"{modes}."
        )


def rendered(envs: Envs) -> Array:
    """The picture of the first environment."""
    if envs.env.render_mode != "rgb_array":
        check_renders(envs.env)
        raise ValueError(f"video needs env to have render_mode='rgb_array', got {envs.env.render_mode!r}.")
    try:
        frame = envs.env.render()
    except (gym.error.Error, ImportError, NotImplementedError) as error:
        raise ValueError(f"video needs an environment that can render, got {error!r}.") from error
    frame = frame[0] if envs.batched and frame is not None else frame
    if not (isinstance(frame, np.ndarray) and frame.dtype == np.uint8 and frame.shape[2:] in ((3,), (4,))):
        raise ValueError(
            f"video needs render() to give a (height, width, 3) uint8 array, got {describe(frame)}."
        )
    return frame[:, :, :3]


@contextmanager
def recording(path: Path, fps: float) -> Iterator[Callable[[Array], None]]:
    """A function that adds an RGB frame. The file takes the place of `path` when the block ends."""
    from imageio.v2 import get_writer

    is_gif, count = path.suffix.lower() == ".gif", 0
    options: dict[str, Any] = {"fps": fps, "macro_block_size": 1}
    if is_gif:  # viewers slow down frames of under 20 ms
        options = {"duration": max(20, 1000 / fps), "loop": 0}

    def add(frame: Array) -> None:
        nonlocal count
        if not is_gif:  # H.264 needs even sides
            writer.append_data(np.pad(frame, [(0, len(frame) % 2), (0, frame.shape[1] % 2), (0, 0)], "edge"))
        elif (count := count + 1) <= _GIF_FRAMES:  # Pillow finds a palette much sooner with an alpha channel
            writer.append_data(np.pad(frame, [(0, 0), (0, 0), (0, 1)], constant_values=255))

    with atomic_write(path) as file, tempfile.TemporaryDirectory() as folder:
        written = Path(folder, "video.gif" if is_gif else "video.mp4")
        with get_writer(written, **options) as writer:
            yield add
        with open(written, "rb") as source:
            shutil.copyfileobj(source, file)
    if count > _GIF_FRAMES:
        warnings.warn(
            f"The GIF has the first {_GIF_FRAMES:,} of {count:,} frames. An MP4 has all.", stacklevel=5
        )
