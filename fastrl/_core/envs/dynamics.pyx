"""What a compiled environment implements. Time limits and autoreset are the `Stepper`'s."""

import numpy as np

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetPointer

cnp.import_array()


cdef class Dynamics:
    """N environments of one kind. `obs` and `action` are each the shape and dtype for one of them."""

    def __init__(self, num_envs, obs, action, action_bounds, mask_size=0):
        self.num_envs, self.mask_size = num_envs, mask_size
        self.obs_like = np.broadcast_to(np.zeros((), obs[1]), (num_envs, *obs[0]))
        self.actions_like = np.broadcast_to(np.zeros((), action[1]), (num_envs, *action[0]))
        if action_bounds is not None:
            self.action_bounds = np.array(action_bounds, np.int64, order="C").reshape(2, -1)

    def seed(self, i, seed):
        """Seed environment i. With None it continues its random stream, or starts one from fresh entropy."""
        raise NotImplementedError

    cdef int reset_env(self, Py_ssize_t i, const double* options) noexcept nogil:
        """Start an episode. `options` are the numbers that `Stepper.reset` was given, or NULL."""

    cdef int step_env(self, Py_ssize_t i, const void* action, double* reward) noexcept nogil:
        """Apply an action within its bounds, and say whether it TERMINATED or TRUNCATED the episode."""

    cdef int observe_env(self, Py_ssize_t i, void* obs, uint8_t* mask) noexcept nogil:
        """Write the whole observation, and `mask_size` flags for the legal actions."""


cdef class ArrayDynamics(Dynamics):
    """Environment i has row i of `states`, and the NumPy generator that `seed` puts in `generators[i]`."""

    def __init__(self, states, generators, obs, action, action_bounds, mask_size=0):
        super().__init__(len(states), obs, action, action_bounds, mask_size)
        self.states, self.generators = states, generators
        self.rngs, self.bit_generators = np.zeros(len(states), np.uintp), [None] * len(states)
        for i in generators:
            self.seed(i, None)

    def seed(self, Py_ssize_t i, seed):
        if seed is not None or i not in self.generators:
            self.generators[i] = np.random.default_rng(seed)
        bits = self.bit_generators[i] = self.generators[i].bit_generator
        self.rngs[i] = <size_t>PyCapsule_GetPointer(bits.capsule, "BitGenerator")
