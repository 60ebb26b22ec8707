START_RANGE: float
MAX_POSITION: float
MAX_ANGLE: float

def functions(sutton_barto_reward: bool) -> tuple[int, int, int]: ...
