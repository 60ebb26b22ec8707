"""SB3's rollout buffers, on `fastrl.VectorRolloutBuffer`."""

from collections.abc import Generator, Iterable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from stable_baselines3.common import buffers
from stable_baselines3.common.type_aliases import DictRolloutBufferSamples, RolloutBufferSamples

from fastrl._core.checks import as_array, as_flags, as_int, as_numbers, as_real, check_shape, refuse_values
from fastrl._core.tensors import split_tensors, to_tensors
from fastrl.buffers.access import table_of
from fastrl.buffers.rollout import VectorRolloutBuffer
from fastrl.buffers.rollout_base import compute_advantages
from fastrl.integrations.sb3._buffer import Adapter, sized_by


def _column(name: str) -> Any:
    """An attribute of SB3's buffer. Callbacks change these, in place or by assignment."""

    def write(buffer: Adapter, values: Any) -> None:
        buffer._column(name)[...] = values

    return property(lambda buffer: buffer._column(name), write)


class RolloutBuffer(Adapter, buffers.RolloutBuffer):
    """For `rollout_buffer_class=`: replaces `RolloutBuffer` and `DictRolloutBuffer`.

    It takes their arguments, and shuffles with NumPy's global generator just as they do.
    """

    actions = _column("action")
    rewards = _column("reward")
    episode_starts = _column("episode_start")
    values = _column("value")
    log_probs = _column("log_prob")
    advantages = _column("advantages")
    returns = _column("returns")

    def __init__(
        self,
        buffer_size: int,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        device: torch.device | str = "auto",
        gae_lambda: float = 1,
        gamma: float = 0.99,
        n_envs: int = 1,
    ) -> None:
        steps, n_envs = as_int("buffer_size", buffer_size, 1), as_int("n_envs", n_envs, 1)
        self.gae_lambda, self.gamma = as_real("gae_lambda", gae_lambda, 0, 1), as_real("gamma", gamma, 0, 1)
        self.generator_ready = False  # SB3's sign that its arrays have been flattened, as ours never are
        self._init_base(steps, observation_space, action_space, device, n_envs)
        action, extras = ((self.action_dim,), action_space.dtype), {"episode_start": ((), np.float32)}
        with sized_by(steps, n_envs):
            self._buffer = VectorRolloutBuffer(
                steps, n_envs, self._space, action, extra_fields=extras, autoreset="SameStep", seed=0
            )
        self._no_ends = np.zeros(n_envs, np.bool_)

    @property
    def observations(self) -> Any:
        return self._space.assemble(self._column(field.name) for field in self._space.fields("obs"))

    @observations.setter
    def observations(self, values: Any) -> None:
        for field, leaf in zip(self._space.fields("obs"), self._space.flatten("obs", values), strict=True):
            self._column(field.name)[...] = leaf

    def reset(self) -> None:
        self._buffer.clear()
        self.pos, self.full = 0, False

    def add(self, obs: Any, action: Any, reward: Any, episode_start: Any, value: Any, log_prob: Any) -> None:
        """Store one step of every environment. Whether it ended an episode is told by the next."""
        action = self._shaped_action(action)
        if isinstance(self.action_space, spaces.Box) and self.action_space.dtype.kind != "f":  # as in SB3
            action = action.astype(self.actions.dtype)
        self._buffer.add(
            self._shaped(obs),
            action,
            as_array("reward", reward).reshape(-1),
            self._no_ends,
            self._no_ends,
            as_array("value", value).reshape(-1),
            as_array("log_prob", log_prob).reshape(-1),
            episode_start=as_flags("episode_start", episode_start).astype(np.float32).reshape(-1),
        )
        self.pos += 1
        self.full = self.pos == self.buffer_size

    def compute_returns_and_advantage(self, last_values: Any, dones: Any) -> None:
        """GAE. SB3 has put a time limit's bootstrap into the reward, so every end counts as a termination."""
        dones = as_flags("dones", dones).reshape(-1)
        check_shape("dones", dones, (self.n_envs,))
        ends = np.concatenate([self.episode_starts[1 : self.pos] != 0, dones[None]])
        last_values = as_numbers("last_values", last_values).reshape(-1)
        refuse_values("last_values", last_values, ~np.isfinite(last_values), "finite numbers")
        compute_advantages(
            self._buffer, ends, None, last_values, self.gamma, self.gae_lambda, normalize=False
        )

    def get(self, batch_size: int | None = None) -> Generator[Any, None, None]:
        """One epoch of shuffled batches, gathered at once; with None, a single batch."""
        if not self.full:
            raise ValueError(f"The buffer must hold all {self.buffer_size} steps, got {self.pos}.")
        rows = self.buffer_size * self.n_envs
        size = rows if batch_size is None else as_int("batch_size", batch_size, 1)
        yield from map(self._batch, split_tensors(self._rows(np.random.permutation(rows)), size, self.device))

    def _get_samples(self, batch_inds: NDArray[Any], env: Any = None) -> Any:
        return self._batch(to_tensors(self._rows(batch_inds), self.device))

    def _rows(self, indices: NDArray[Any]) -> list[NDArray[Any]]:
        """SB3 numbers the rows environment by environment."""
        envs, steps = np.divmod(indices, self.buffer_size)
        *obs, actions, log_probs, values, returns, advantages = table_of(self._buffer).take(
            steps * self.n_envs + envs, "episode_start"
        )
        return [*obs, actions.astype(np.float32, copy=False), log_probs, values, returns, advantages]

    def _batch(self, tensors: Iterable[torch.Tensor]) -> Any:
        rest = iter(tensors)
        obs = self._space.assemble(rest)
        actions, log_probs, values, returns, advantages = rest
        kind = DictRolloutBufferSamples if isinstance(obs, dict) else RolloutBufferSamples
        return kind(obs, actions, values, log_probs, advantages, returns)
