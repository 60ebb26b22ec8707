from typing_extensions import disjoint_base

from fastrl._core.algorithms.steps import EnvSteps
from fastrl._core.algorithms.trainer import Memory
from fastrl._core.buffers.samplers import Sampler
from fastrl._core.buffers.transitions import TransitionWriter

@disjoint_base
class ReplayMemory(Memory):
    beta: float
    def __init__(self, envs: EnvSteps, batch_size: int, *, replace: bool, encoder: object) -> None: ...
    def bind(self, writer: TransitionWriter, sampler: Sampler) -> None: ...
