"""What the two buffers share: SB3's shapes and attributes, over one of our buffers."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from stable_baselines3.common.buffers import BaseBuffer

from fastrl._core.checks import as_device, as_numbers, describe
from fastrl._spaces import Space, as_space
from fastrl._util.formats import Format
from fastrl.buffers.access import table_of, with_extra_field
from fastrl.parallel._batch import ARRAY_SPACES


def _to_version_2(old: dict[str, Any]) -> dict[str, Any]:
    """An n-step row gains the position of its last step, which only a done or the newest step cut short."""
    if old.get("n_steps", 1) == 1:
        return old
    table, steps, n_envs = table_of(old["_buffer"]), old["buffer_size"], old["n_envs"]
    last, envs = np.divmod(np.arange(table.size), n_envs)
    for _ in range(min(old["n_steps"], steps) - 1):
        ends = table.columns["step_done"][last * n_envs + envs] | (last == (table.ptr // n_envs - 1) % steps)
        last = np.where(ends, last, (last + 1) % steps)
    return old | {"_buffer": with_extra_field(old["_buffer"], "next_pos", last)}


FORMAT: Format[dict[str, Any]] = Format("SB3 buffer", [_to_version_2])  # of a pickled adapter's attributes


@contextmanager
def sized_by(buffer_size: int, n_envs: int) -> Iterator[None]:
    """Have a lack of memory name SB3's arguments, and not only those of the buffer underneath."""
    try:
        yield
    except MemoryError as error:
        raise MemoryError(f"buffer_size {buffer_size} with n_envs {n_envs} is too large: {error}") from None


class Adapter(BaseBuffer):
    """Step t of environment n lies in slot t * n_envs + n, so each column is a (T, N) view."""

    _buffer: Any

    def _init_base(
        self, steps: int, observation_space: Any, action_space: Any, device: torch.device | str, n_envs: int
    ) -> None:
        """Set SB3's attributes, without the arrays of its own buffers."""
        if not isinstance(observation_space, (*ARRAY_SPACES, spaces.Dict)):
            raise TypeError(
                f"observation_space must be a space that SB3 takes, got {describe(observation_space)}."
            )
        if not isinstance(action_space, ARRAY_SPACES):
            raise TypeError(f"action_space must be a space that SB3 takes, got {describe(action_space)}.")
        if not (isinstance(device, str | torch.device) and str(device).startswith(("auto", "cuda"))):
            device = as_device("device", device)  # from those two, SB3 falls back to the CPU
        BaseBuffer.__init__(self, steps, observation_space, action_space, device, n_envs)
        parts = observation_space if isinstance(observation_space, spaces.Dict) else {"": observation_space}
        self._discrete = [key for key, part in parts.items() if isinstance(part, spaces.Discrete)]
        self._space = self._stored_space()

    def _stored_space(self) -> Space:
        """The observations as SB3 stores them."""
        space: Any = self.observation_space
        shape: Any = self.obs_shape
        if isinstance(space, spaces.Dict):
            return as_space(
                "observation_space", {key: (shape[key], part.dtype) for key, part in space.items()}
            )
        return as_space("observation_space", (shape, space.dtype))

    def _shaped(self, obs: Any) -> Any:
        """SB3 stores a Discrete observation as a vector of one."""
        if not self._discrete:
            return obs
        if isinstance(obs, Mapping):
            return {key: np.reshape(v, (-1, 1)) if key in self._discrete else v for key, v in obs.items()}
        return np.reshape(obs, (-1, 1))

    def _shaped_action(self, action: Any) -> NDArray[Any]:
        action, shape = as_numbers("action", action), (self.n_envs, self.action_dim)
        return action.reshape(shape) if action.size == shape[0] * shape[1] else action

    def _column(self, name: str) -> NDArray[Any]:
        view = table_of(self._buffer).columns[name]
        return view.reshape(self.buffer_size, self.n_envs, *view.shape[1:])

    def __getstate__(self) -> dict[str, Any]:
        return {name: v for name, v in vars(self).items() if name != "_space"} | {"version": FORMAT.version}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = FORMAT.check("The saved buffer", state.pop("version", None))
        vars(self).update(FORMAT.upgrade(state, version))
        self._space = self._stored_space()
