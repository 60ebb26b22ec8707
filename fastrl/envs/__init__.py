"""Vector environments: by name, and from your own compiled functions."""

from fastrl.envs._make import make_vec
from fastrl.envs._numba import NumbaVectorEnv

__all__ = ["NumbaVectorEnv", "make_vec"]
