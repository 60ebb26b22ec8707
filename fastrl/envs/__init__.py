"""Vector environments from your own compiled functions. For those with a name, see `fastrl.make_vec`."""

from fastrl.envs._numba import NumbaVectorEnv
from fastrl.envs._registration import register

__all__ = ["NumbaVectorEnv", "register"]
