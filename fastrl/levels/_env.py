"""Level generation as a Gymnasium environment: an action is a latent, and decodes to the next segment."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike, NDArray

from fastrl._core.checks import as_choice, as_floats, as_int, check_shape, describe, refuse_values
from fastrl._core.cores import usable_cores
from fastrl._core.levels.generator import LatentHistory
from fastrl._core.levels.simulator import MAX_WIDTH
from fastrl._core.memory import check_fits
from fastrl.envs._array import ArrayVectorEnv
from fastrl.envs._single import SingleEnv
from fastrl.levels import _procedural
from fastrl.levels._decoding import SEGMENT, Decoder, segments_of
from fastrl.levels._draft import Draft
from fastrl.levels._evaluation import Preset, as_terms
from fastrl.levels._game import play
from fastrl.levels._level import SEGMENT_WIDTH, Level, from_tiles
from fastrl.levels._picture import wrapped
from fastrl.levels._survey import survey
from fastrl.levels._tiles import AIR, CHARACTERS, Tiles
from fastrl.parallel._conventions import Step, check_none_done, split_options

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_METADATA: dict[str, Any] = {"render_modes": ["rgb_array", "ansi"], "render_fps": 4}
_FIRST_TRIES, _FIRST_BUDGET = 16, 200  # for a first segment that is plainly playable
_SEGMENTS_A_THREAD = 4  # fewer do not repay starting it
_LINE, _LINES = 7, 4  # a picture's segments in a line, and its lines
_DRAFT_BYTES, _BYTES_A_CELL = 20_000, 16


class GeneratorVectorEnv(ArrayVectorEnv):
    """Each environment builds a level from the left, one segment of 16 × 16 tiles a step.

    An action is a latent in [-1, 1], to which it is clipped. An observation is the latest latents, as many as
    the preset's largest `history`, oldest first and with zeros in front. A reset draws the first segment.

    A step pays what its segment adds to an estimate of the level's score, and the last step the rest, so the
    rewards add up to `evaluate` of the finished level. That step is a truncation. Its info has "level" and
    "terms": for each environment, the `Level` and what `evaluate` gives for it.

    Args:
        decode: From (N, latent_size) float32 to N segments: (N, 16, 16) classes, (N, 21, 16, 16) or
            (N, 16, 16, 21) scores, or a list of levels. A torch module gets a tensor on its device, and runs
            in evaluation mode without gradients. None is our own procedural decoder.
        num_envs: N.
        preset: A name in `PRESETS`, or a list of terms.
        latent_size: The numbers in an action; 20 for our own decoder.
        segments: The steps of an episode. A level has one segment more.
        threads: The most that play levels; by default, one for each core. Results do not depend on it.
        autoreset_mode: Gymnasium's. Under SameStep, "level" and "terms" are in `info["final_info"]`.
        render_mode: "rgb_array" draws each level so far with the player's path (extra `plot`), and "ansi"
            gives its text.

    Example:
        >>> envs = GeneratorVectorEnv(None, 2, segments=1)
        >>> obs, _ = envs.reset(seed=0)
        >>> obs, rewards, terminated, truncated, info = envs.step(np.zeros((2, 20)))
        >>> obs.shape, info["level"][0], list(info["terms"][0])
        ((2, 100), <Level of 16 rows and 32 columns>, ['LevelSACN', 'GameplaySACN', 'Playability'])
    """

    def __init__(
        self,
        decode: Decoder | None,
        num_envs: int,
        *,
        preset: Preset = "default",
        latent_size: int = 20,
        segments: int = 25,
        threads: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
    ) -> None:
        if decode is not None and not callable(decode):
            raise TypeError(
                f"decode must be a function from latents to segments, or None, got {describe(decode)}."
            )
        count, size = as_int("num_envs", num_envs, 1), as_int("latent_size", latent_size, 1, 1 << 16)
        if decode is None and size != _procedural.LATENT_SIZE:
            raise ValueError(
                f"latent_size must be {_procedural.LATENT_SIZE} when decode is None, got {size}."
            )
        segments = as_int("segments", segments, 1, MAX_WIDTH // SEGMENT_WIDTH - 1)
        self._decode = _procedural.decode if decode is None else decode
        self._terms = as_terms("preset", preset)
        self._threads = usable_cores() if threads is None else as_int("threads", threads, 1)
        if render_mode is not None:
            self.render_mode = as_choice("render_mode", render_mode, _METADATA["render_modes"])
        history = max(
            1, *(as_int(f"The history of {term.name}", term.history, 0, MAX_WIDTH) for term in self._terms)
        )
        shape = (SEGMENT[0], SEGMENT_WIDTH * (segments + 1))
        check_fits(f"num_envs={count}", count * (_DRAFT_BYTES + _BYTES_A_CELL * shape[0] * shape[1]))
        self._tiles = np.full((count, *shape), AIR, np.uint8)
        self._paid = np.zeros(count)
        self._drafts: dict[int, Draft] = {}  # a cache, which follows from the tiles
        obs, actions = (spaces.Box(-1, 1, (length,), np.float32) for length in (history * size, size))
        self._latent_size = size
        super().__init__(count, obs, actions, history * size, segments, autoreset_mode)
        self.metadata |= _METADATA

    def reset(
        self, *, seed: int | Iterable[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[Any], dict[str, Any]]:
        """Begin new levels everywhere, or where `options["reset_mask"]` says.

        One number as `seed` gives environment i that number plus i. A first latent is uniform, and drawn
        again, up to 16 times, until the player easily gets across its segment.
        """
        mask, _ = split_options(options, self.num_envs, started=self._stepper.started)
        super().reset(seed=seed, options=options)
        self._stepper.started = False
        self._begin(np.flatnonzero(mask).tolist())
        self._stepper.started = True
        return self._stepper.observe()

    def step(self, actions: ArrayLike) -> Step:
        stepper = self._stepper
        if self.closed or not stepper.ready:
            self._check_started()
            check_none_done(stepper.done)
        latents = self._as_latents(actions)
        resetting = (
            stepper.done.tolist()
            if self.autoreset_mode is AutoresetMode.NEXT_STEP
            else [False] * len(latents)
        )
        growing = [index for index, skip in enumerate(resetting) if not skip]
        segments = segments_of(self._decode, latents, growing) if growing else []
        counts = stepper.elapsed.tolist()
        obs, rewards, terminated, truncated, info = stepper.step(latents)
        stepper.started = False  # until all is done, since a user's term may raise
        for index, segment in zip(growing, segments, strict=True):
            self._put(index, counts[index] + 1, segment)
        self._pay_estimates([index for index in growing if counts[index] + 1 < self._limit], counts, rewards)
        if finished := [index for index in growing if counts[index] + 1 >= self._limit]:
            info.get("final_info", info).update(self._settle(finished, rewards))
        if fresh := [index for index, count in enumerate(stepper.elapsed.tolist()) if not count]:
            self._begin(fresh)
            obs[fresh] = self._state[fresh]
        stepper.started = True
        return obs, rewards, terminated, truncated, info

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_drafts": {}}

    def _as_latents(self, actions: ArrayLike) -> NDArray[np.float32]:
        given = as_floats("actions", actions)
        check_shape("actions", given, (self.num_envs, self._latent_size))
        latents = np.minimum(np.maximum(given, -1), 1).astype(np.float32, copy=False)
        if math.isnan(np.vdot(latents, latents)):
            refuse_values("actions", given, np.isnan(given), "numbers")
        return latents

    def _put(self, index: int, position: int, segment: Tiles) -> None:
        self._tiles[index, :, SEGMENT_WIDTH * position : SEGMENT_WIDTH * (position + 1)] = segment

    def _level(self, index: int, count: int) -> Level:
        return from_tiles(self._tiles[index, :, : SEGMENT_WIDTH * count].copy())

    def _begin(self, indices: list[int]) -> None:
        """Draw the first segments of these environments, which the stepper has reset."""
        latents = np.zeros((self.num_envs, self._latent_size), np.float32)
        self._paid[indices] = 0
        for index in indices:
            self._drafts.pop(index, None)
        for _ in range(_FIRST_TRIES):
            if not indices:
                break
            for index in indices:
                latents[index] = self._generators[index].uniform(-1, 1, self._latent_size)
            self._state[indices, -self._latent_size :] = latents[indices]
            for index, segment in zip(indices, segments_of(self._decode, latents, indices), strict=True):
                self._put(index, 0, segment)
            indices = [i for i in indices if not _is_easy(self._level(i, 1))]

    def _pay_estimates(self, indices: list[int], counts: list[int], rewards: NDArray[np.float64]) -> None:
        drafts = [self._draft(index, counts[index]) for index in indices]
        _in_threads(Draft.play, drafts, min(self._threads, len(drafts) // _SEGMENTS_A_THREAD))
        for index, draft in zip(indices, drafts, strict=True):
            rewards[index] = draft.gain()
        self._paid += rewards

    def _draft(self, index: int, steps: int) -> Draft:
        if index not in self._drafts:
            draft = Draft(self._tiles[index], self._terms)
            for _ in range(steps):
                draft.play()
                draft.gain()
            self._drafts[index] = draft
        return self._drafts[index]

    def _settle(self, indices: list[int], rewards: NDArray[np.float64]) -> dict[str, Any]:
        """Pay what is left of the finished levels' scores, and return their infos."""
        levels, terms = np.empty((2, self.num_envs), object)
        finished = [self._level(index, self._limit + 1) for index in indices]
        for index, played in zip(indices, _in_threads(survey, finished, self._threads), strict=True):
            levels[index], terms[index] = played.level, self._draft(index, self._limit - 1).finish(played)
            rewards[index] = sum(map(sum, terms[index].values())) - self._paid[index]
        mask = self._stepper.done
        return {"level": levels, "_level": mask.copy(), "terms": terms, "_terms": mask.copy()}

    def _render(self, index: int) -> NDArray[np.uint8] | str | None:
        if self.render_mode is None:
            return None
        self._check_started()
        count = self._stepper.elapsed.item(index) + 1
        level = self._level(index, count)
        if self.render_mode == "ansi":
            return str(level)
        lines = min(_LINES, self._limit // _LINE + 1)
        hidden = max(-(-count // _LINE) - lines, 0)  # lines that have scrolled out
        return wrapped(survey(level[SEGMENT_WIDTH * _LINE * hidden :]), SEGMENT_WIDTH * _LINE, lines)

    def _make_dynamics(self) -> LatentHistory:
        return LatentHistory(self._state, self._generators, *self._layouts())

    def _arrays(self) -> dict[str, NDArray[Any]]:
        return super()._arrays() | {"tiles": self._tiles, "paid": self._paid}

    def _load_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        past_the_end = (arrays["elapsed"] >= self._limit + arrays["done"]).any()
        if past_the_end or arrays["tiles"].tobytes().translate(None, CHARACTERS.encode()):
            raise ValueError("The environments' state is damaged: its levels are too long or hold no tiles.")
        super()._load_arrays(arrays)
        self._drafts = {}


class GeneratorEnv(SingleEnv):
    """One environment of `GeneratorVectorEnv`, whose other arguments it takes."""

    metadata = _METADATA

    def __init__(self, decode: Decoder | None = None, **options: Any) -> None:
        vector = GeneratorVectorEnv(decode, 1, autoreset_mode=AutoresetMode.DISABLED, **options)
        super().__init__(vector)
        self.render_mode = vector.render_mode

    def render(self) -> Any:
        return self._vector.render()[0]


def _is_easy(segment: Level) -> bool:
    """Two more columns follow it, because the flagpole clears a level's last."""
    return play(segment + segment[:2], budget=_FIRST_BUDGET).status == "WIN"


def _in_threads(function: Callable[[_Item], _Result], items: Sequence[_Item], threads: int) -> list[_Result]:
    if min(threads, len(items)) < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(min(threads, len(items)), "fastrl-levels") as pool:
        return list(pool.map(function, items))
