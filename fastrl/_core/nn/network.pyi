from typing import final

from typing_extensions import Self

from fastrl._core.nn.mlp import MLP

@final
class Network:
    def __new__(
        cls,
        action_net: MLP,
        value_net: MLP | None,
        num_actions: int,
        *,
        candidates: bool,
        dueling: bool,
        side_by_side: bool = False,
    ) -> Self: ...
