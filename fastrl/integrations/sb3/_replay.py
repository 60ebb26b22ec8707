"""SB3's replay buffers, on `fastrl.ReplayBuffer`."""

import inspect
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from stable_baselines3.common import buffers
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import DictReplayBufferSamples, ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize

from fastrl._core.checks import as_array, as_bool, as_flags, as_int, as_real, check_shape, describe
from fastrl._core.memory import check_fits
from fastrl._core.tensors import to_tensors
from fastrl._spaces import Leaf, as_leaf
from fastrl.buffers import replay
from fastrl.buffers.access import table_of
from fastrl.integrations.sb3._buffer import Adapter, sized_by

_SURELY_FITS = 4096  # rows in a batch
# A row's own step, which n-step returns leave as it was.
_STEP_FIELDS = {"step_reward": ((), np.float32), "step_done": ((), np.bool_), "timeout": ((), np.bool_)}
# With n-step returns: the `pos` of the last step that a row spans.
_SPAN_FIELDS = {"next_pos": ((), np.int64)}


def _model_building(buffer: object) -> OffPolicyAlgorithm | None:
    """The model that called the buffer's constructor. SB3 gives a custom class no `n_steps` or `gamma`."""
    frame = inspect.currentframe()
    while frame is not None and (frame := frame.f_back) is not None:
        caller = frame.f_locals.get("self")
        if caller is not buffer:
            building = isinstance(caller, OffPolicyAlgorithm) and frame.f_code.co_name == "_setup_model"
            return caller if building else None
    return None


def _read_only(column: NDArray[Any]) -> NDArray[Any]:
    column.flags.writeable = False
    return column


def _set_once(name: str) -> Any:
    """An attribute that the stored returns depend on, whereas SB3 reads it only when it samples."""

    def write(buffer: Adapter, value: object) -> None:
        if vars(buffer).setdefault(name, value) != value:
            raise AttributeError(f"{name} cannot change, since n-step returns are summed as steps are added.")

    return property(lambda buffer: vars(buffer)[name], write)


class ReplayBuffer(Adapter, buffers.ReplayBuffer):
    """For `replay_buffer_class=`: replaces `ReplayBuffer`, `DictReplayBuffer` and `NStepReplayBuffer`.

    It draws from NumPy's global generator just as they do, so a seed gives the same batches.

    Args:
        optimize_memory_usage: Keep each observation once. Combines with every other option.
        handle_timeout_termination: A step with `info["TimeLimit.truncated"]` does not count as done.
        n_steps: The steps that a transition spans; by default the model's `n_steps`, or 1 without a model.
        gamma: The discount within them; by default the model's, or 0.99 without a model.

    The other arguments are SB3's.
    """

    n_steps = _set_once("n_steps")
    gamma = _set_once("gamma")

    def __init__(
        self,
        buffer_size: int,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        device: torch.device | str = "auto",
        n_envs: int = 1,
        optimize_memory_usage: bool = False,
        handle_timeout_termination: bool = True,
        *,
        n_steps: int | None = None,
        gamma: float | None = None,
    ) -> None:
        model = _model_building(self)
        models_steps = 1 if model is None else model.n_steps
        self.n_steps = as_int("n_steps", models_steps if n_steps is None else n_steps, 1, replay.MAX_N_STEP)
        if models_steps not in (1, self.n_steps):
            raise ValueError(
                f"n_steps in replay_buffer_kwargs must be the model's, {models_steps}, got {self.n_steps}."
            )
        self.gamma = as_real("gamma", getattr(model, "gamma", 0.99) if gamma is None else gamma, 0, 1)
        self.optimize_memory_usage = as_bool("optimize_memory_usage", optimize_memory_usage)
        self.handle_timeout_termination = as_bool("handle_timeout_termination", handle_timeout_termination)
        n_envs = as_int("n_envs", n_envs, 1)
        steps = max(as_int("buffer_size", buffer_size, 1) // n_envs, 1)
        self._init_base(steps, observation_space, action_space, device, n_envs)
        with sized_by(buffer_size, n_envs):
            self._buffer = replay.ReplayBuffer(
                steps * n_envs,
                self._space,
                self._stored_actions(),
                num_envs=n_envs,
                n_step=self.n_steps,
                gamma=self.gamma,
                share_observations=self.optimize_memory_usage,
                extra_fields=_STEP_FIELDS | (_SPAN_FIELDS if self.n_steps > 1 else {}),
                autoreset="SameStep",
                seed=0,
            )

    def _stored_actions(self) -> Any:
        """A vector, as in SB3, whose policies number discrete actions from 0 whatever the space's start."""
        space = self.action_space
        bounds = as_leaf("action_space", space).bounds
        if bounds is None:
            return (self.action_dim,), self._maybe_cast_dtype(space.dtype)
        first, last = bounds.reshape(2, -1)
        bounds = np.array([np.minimum(first, 0), np.maximum(last, last - first)])
        return Leaf(first.shape, bounds.dtype, bounds)

    def _typed(self, actions: NDArray[Any]) -> NDArray[Any]:
        """Discrete actions are checked and stored as int64, and SB3 gives them the dtype of their space."""
        return actions.astype(self.action_space.dtype, copy=False) if actions.dtype.kind == "i" else actions

    def add(
        self, obs: Any, next_obs: Any, action: Any, reward: Any, done: Any, infos: list[dict[str, Any]]
    ) -> None:
        """Store one step of every environment."""
        done = as_flags("done", done).reshape(-1)
        check_shape("done", done, (self.n_envs,))
        terminated = timeout = done
        if np.count_nonzero(done):
            timeout = np.zeros(self.n_envs, np.bool_)
            if self.handle_timeout_termination:
                timeout[:] = self._timeouts(infos)
            terminated = done & ~timeout
        reward = as_array("reward", reward).reshape(-1)
        obs, action, next_obs = self._shaped(obs), self._shaped_action(action), self._shaped(next_obs)
        with table_of(self._buffer):  # or another thread's step would look like a new `pos`
            if (self.pos, self.full) != (cursor := self._cursor()):
                if self.pos or self.full:
                    raise ValueError(
                        f"pos and full must stay {cursor} or be (0, False), which empties the buffer."
                    )
                self.reset()
            span = {"next_pos": [self.pos] * self.n_envs} if self.n_steps > 1 else {}
            self._buffer.add(
                obs, action, reward, next_obs, terminated, done, step_reward=reward, step_done=done,
                timeout=timeout, **span,
            )  # fmt: skip
            self.pos, self.full = self._cursor()

    def _cursor(self) -> tuple[int, bool]:
        table, n_envs = table_of(self._buffer), self.n_envs
        return table.ptr // n_envs, table.size == self.buffer_size * n_envs

    def _timeouts(self, infos: Any) -> list[bool]:
        try:
            timeouts = [info.get("TimeLimit.truncated", False) for info in infos]
        except (AttributeError, TypeError):
            raise TypeError(f"infos must be a list of dicts, got {describe(infos)}.") from None
        if len(timeouts) != self.n_envs:
            raise ValueError(f"infos must have {self.n_envs} entries, got {len(timeouts)}.")
        return timeouts

    def reset(self) -> None:
        self._buffer.clear()
        super().reset()

    def sample(self, batch_size: int, env: VecNormalize | None = None) -> Any:
        """A batch of SB3's, normalised by `env` if that is given."""
        if not self.size():
            raise ValueError("Cannot sample from an empty buffer.")
        if env is not None and not hasattr(env, "normalize_obs"):
            raise TypeError(f"env must be a VecNormalize or None, got {describe(env)}.")
        if (batch_size := as_int("batch_size", batch_size, 1)) > _SURELY_FITS:
            check_fits(f"batch_size {batch_size}", batch_size * table_of(self._buffer).batch_layout.stride)
        return super().sample(batch_size, env)

    def _get_samples(self, batch_inds: NDArray[Any], env: VecNormalize | None = None) -> Any:
        slots = batch_inds
        if self.n_envs > 1:
            slots = batch_inds * self.n_envs + np.random.randint(0, self.n_envs, len(batch_inds))
        table, space = table_of(self._buffer), self._space
        with table:  # or another thread's add could replace a step of the return
            *leaves, actions, rewards, terminated, discounts = table.take(slots, "step_reward")
            if env is not None and env.norm_reward:
                rewards = self._normalized_returns(slots, env)
        if env is not None:
            stored = iter(leaves)
            pair = [env.normalize_obs(space.assemble(stored)) for _ in range(2)]
            leaves = [leaf for obs in pair for leaf in space.flatten("obs", obs)]
        columns = [terminated.astype(np.float32), rewards, *([discounts] if self.n_steps > 1 else [])]
        arrays = [*leaves, self._typed(actions), *[column[:, None] for column in columns]]
        tensors = iter(to_tensors(arrays, self.device))
        obs, next_obs = space.assemble(tensors), space.assemble(tensors)
        kind = DictReplayBufferSamples if isinstance(obs, dict) else ReplayBufferSamples
        return kind(obs, next(tensors), next_obs, *tensors)

    def _normalized_returns(self, slots: NDArray[Any], env: VecNormalize) -> NDArray[np.float32]:
        """`VecNormalize` clips each step's reward, so the stored sum of several cannot just be scaled."""
        columns = table_of(self._buffer).columns
        ahead = np.arange(self.n_steps)
        later = (slots[:, None] + ahead * self.n_envs) % (self.buffer_size * self.n_envs)
        first = slots // self.n_envs
        last = columns["next_pos"][slots] if self.n_steps > 1 else first
        counted = ahead <= ((last - first) % self.buffer_size)[:, None]
        rewards = env.normalize_reward(columns["step_reward"][later])
        return (rewards * counted * self.gamma**ahead).sum(axis=1).astype(np.float32)

    def _stored_observations(self, name: str) -> Any:
        if self.optimize_memory_usage:
            raise AttributeError("With optimize_memory_usage, observations can be read only by sample().")
        return self._space.assemble(
            _read_only(self._column(field.name)) for field in self._space.fields(name)
        )

    @property
    def observations(self) -> Any:  # type: ignore[override]
        return self._stored_observations("obs")

    @property
    def next_observations(self) -> Any:  # type: ignore[override]
        """Where each transition ends, up to `n_steps` on."""
        return self._stored_observations("next_obs")

    @property
    def actions(self) -> NDArray[Any]:  # type: ignore[override]
        return _read_only(self._typed(self._column("actions")))

    @property
    def rewards(self) -> NDArray[np.float32]:  # type: ignore[override]
        return _read_only(self._column("step_reward"))

    @property
    def timeouts(self) -> NDArray[np.float32]:  # type: ignore[override]
        return _read_only(self._column("timeout").astype(np.float32))

    @property
    def dones(self) -> NDArray[np.float32]:  # type: ignore[override]
        """A copy. SB3 writes to it to shield its own shared observations from a reset; ours need no help."""
        return self._column("step_done").astype(np.float32)
