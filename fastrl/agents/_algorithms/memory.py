"""What the memories of all algorithms have around their compiled part."""

from typing import Any

from fastrl._core.algorithms.trainer import Memory
from fastrl._core.checks import as_int, as_real
from fastrl.agents._run.checkpoint import State


class BufferMemory(Memory):
    """Goes before a compiled memory among a class's bases. That one holds pointers into `buffer`."""

    _buffer: Any = None

    @property
    def buffer(self) -> Any:
        return self._buffer

    @buffer.setter
    def buffer(self, buffer: Any) -> None:
        if self._buffer is not None and _layout(buffer) != _layout(self._buffer):
            raise ValueError("Cannot resume: the checkpoint's buffer is that of another run.")
        self._buffer = buffer
        self._bind(buffer)

    def _bind(self, buffer: Any) -> None:
        raise NotImplementedError

    def state(self) -> State:
        state: State = {"updates_due": self.updates_due, "learning_rate": self.learning_rate}
        if self.returns is not None:
            state |= {"reward_squares": self.squares, "reward_count": self.count, "returns": self.returns}
        return state

    def restore(self, state: State) -> None:
        self.updates_due = as_int("updates_due", state["updates_due"])
        self.learning_rate = as_real("learning_rate", state["learning_rate"], 0)
        if self.returns is not None:
            self.squares = as_real("reward_squares", state["reward_squares"], 0)
            self.count = as_int("reward_count", state["reward_count"])
            self.returns[:] = state.get("returns", 0)


def _layout(buffer: Any) -> object:
    fields = [field[:3] for field in buffer._ring.batch_layout.fields]
    return fields, buffer._ring.capacity, buffer._settings["num_envs"]
