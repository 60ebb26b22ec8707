from typing import final

from fastrl._core.envs.dynamics import ArrayDynamics

@final
class Callbacks(ArrayDynamics):
    def __init__(self, cfuncs: tuple[object, object, object], *args: object) -> None: ...
