from typing import final

from typing_extensions import Self

from fastrl._core.buffers.ring import Ring

@final
class EpisodeIndex:
    def __new__(cls, ring: Ring, envs: int) -> Self: ...
