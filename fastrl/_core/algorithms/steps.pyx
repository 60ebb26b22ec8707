"""One step of a trainer's environments, compiled or in Python, between arrays that stay in place."""

import numpy as np

cimport numpy as cnp
from cpython.object cimport PyObject
from libc.math cimport isfinite
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memchr, memcpy, memmove, memset

from fastrl._core.algorithms.batch cimport data, flags
from fastrl._core.algorithms.interrupts cimport check_interrupts
from fastrl._core.checks cimport as_flags, as_floats, check_dims, has_dims
from fastrl._core.envs.stepper cimport StepOut

cnp.import_array()

cdef enum:
    CHUNK = 64  # compiled environments between checks for Ctrl-C

cdef cnp.dtype FLOAT64 = np.dtype(np.float64)


class NotFiniteError(FloatingPointError, ValueError):
    """An environment gave a number that no network can learn from."""


cdef class EnvSteps:
    """Steps an environment or a vector of them, and counts their episodes.

    What is usual happens here. A subclass has the `name` for messages, and does the rest in `_stepper`,
    `_take_obs`, `_take_mask`, `_finite` and `_end_episodes`.

    Args:
        lead: (N,) for a vector environment, and () for a single one, whose results are scalars.
        obs: Zeros in the shape and dtype, float32 or uint8, of N encoded observations.
        actions: Likewise for a network's actions: int64 indices or float32 vectors.
        mask_size: The length of an action mask.
        plain: Whether an encoded observation is the observation itself.
        next_step: Whether the step after an episode's end only resets that environment.
        step: The environment's.
        decode: From a network's actions to the environment's.

    Attributes:
        obs: The encoded observations to act on next.
        mask: The actions allowed there, if the environments are `masked`.
        inputs: What the network sees of them: `obs`, or after `stack_frames` their stacks.
        done: Where the last step ended an episode, whose return is then in `final_returns`.
        returns, lengths: Of the episodes under way.
        episodes: How many have ended, and the sums of their returns and lengths, until the reader zeroes it.
        steps: Transitions so far.
        just_reset: False after a step.
        intact: False after a step that failed.
    """

    def __init__(self, tuple lead, cnp.ndarray obs, cnp.ndarray actions, mask_size, *, plain, next_step, step,
                 decode):
        count = self.num_envs = len(obs)
        self.lead, self.plain, self.next_step = lead, plain, next_step
        self.env_step, self.decode = step, decode
        self.obs_size, self.obs_bytes, self.mask_size = obs.size // count, obs.nbytes // count, mask_size
        self.obs = self.inputs = obs
        self.actions, self.last_obs, self.final_obs, self.depth = actions, obs.copy(), obs.copy(), 1
        self.mask, self.last_mask, self.final_mask = np.zeros((3, count, mask_size), bool)
        self.terminated, self.truncated, self.done, self.valid = np.zeros((4, count), bool)
        self.env_rewards, self.returns, self.final_returns = np.zeros((3, count))
        self.rewards, self.lengths = np.zeros(count, np.float32), np.zeros(count, np.int64)
        self.episodes = np.zeros(3)

    def stack_frames(self, Py_ssize_t depth):
        """Let `inputs` have the last `depth` observations, oldest first. An episode's first fills them."""
        self.depth = depth
        self.inputs = self.obs if depth == 1 else self.obs[:, None].repeat(depth, 1)

    def start(self):
        """Begin an episode everywhere, from what is in `obs` and `mask`."""
        self.returns[:] = self.lengths[:] = self.done[:] = 0
        self.just_reset = self.intact = True
        push_frames(self)

    def compile(self, env_obs, env_actions, action_limits):
        """Get ready to step what `_stepper` gives, whose observations and actions are like these arrays.

        `action_limits` is (4, entries): an action is the first row plus the second times the network's,
        clipped to the other two.
        """
        self.env_obs, self.env_actions = np.zeros((2, *env_obs.shape), env_obs.dtype), env_actions
        self.action_limits = np.ascontiguousarray(action_limits, float)

    def step(self, actions):
        """Returns whether an episode ended."""
        self.actions[...] = actions
        self.acquire()
        try:
            return self.advance()
        finally:
            self.release()

    cdef bint acquire(self) except -1:
        """Call this before `advance`. Returns whether that will run without the GIL."""
        cdef Stepper stepper = None if self.env_obs is None else self._stepper()
        if stepper is not None and not stepper.dynamics.in_use:
            self.stepper, stepper.dynamics.in_use = stepper, True
        return self.stepper is not None

    cdef void release(self) noexcept:
        if self.stepper is not None:
            self.stepper.dynamics.in_use, self.stepper.started = False, self.intact
            self.stepper = None

    cdef int advance(self) except -1 nogil:
        """Apply `actions`. Returns whether an episode ended."""
        cdef Py_ssize_t env, mask_bytes = self.num_envs * self.mask_size if self.masked else 0
        self.intact = self.just_reset = False
        memcpy(data(self.last_obs), data(self.obs), self.num_envs * self.obs_bytes)
        memcpy(data(self.last_mask), data(self.mask), mask_bytes)
        for env in range(self.num_envs):
            flags(self.valid)[env] = not (self.next_step and flags(self.done)[env])
        if self.stepper is not None:
            step_compiled(self)
        else:
            with gil:
                step_python(self)
        cdef bint ended = tally(self)
        self.next_obs, self.next_mask = <char*>data(self.obs), <char*>data(self.mask)
        if ended and not self.next_step:
            self.next_obs = <char*>memcpy(data(self.final_obs), self.next_obs, self.num_envs * self.obs_bytes)
            self.next_mask = <char*>memcpy(data(self.final_mask), self.next_mask, mask_bytes)
            if self.stepper is not None:
                take_final_states(self)
            else:
                with gil:
                    self._end_episodes(self.info)
        push_frames(self)
        self.intact = True
        return ended


cdef int step_python(EnvSteps envs) except -1:
    obs, rewards, terminated, truncated, envs.info = envs.env_step(envs.decode(envs.actions))
    copy_flags("terminated", terminated, envs.terminated)
    copy_flags("truncated", truncated, envs.truncated)
    cdef int skip = 1 - len(envs.lead)
    if not (envs.plain and cnp.PyArray_CheckExact(obs) and cnp.PyArray_ISCARRAY_RO(obs)
            and has_dims(obs, cnp.PyArray_NDIM(envs.obs) - skip, cnp.PyArray_DIMS(envs.obs) + skip)
            and copy_finite(envs.obs, obs, 0, 0, envs.num_envs * envs.obs_size)):
        envs._take_obs(obs)
    if envs.masked:
        envs._take_mask(envs.info)
    if envs.num_envs == 1 and isinstance(rewards, (float, int)):
        (<double*>data(envs.env_rewards))[0] = rewards
    else:
        copy_each("rewards", as_floats("rewards", rewards, FLOAT64), envs.env_rewards)
    return 0


cdef int copy_flags(str name, value, cnp.ndarray to) except -1:
    if len(to) == 1 and (value is False or value is True):
        flags(to)[0] = value is True
    else:
        copy_each(name, as_flags(name, value), to)
    return 0


cdef int copy_each(str name, cnp.ndarray array, cnp.ndarray to) except -1:
    if len(to) != 1 or cnp.PyArray_SIZE(array) != 1:
        check_dims(name, array, 1, cnp.PyArray_DIMS(to))
    memcpy(data(to), data(array), cnp.PyArray_NBYTES(to))
    return 0


cdef int step_compiled(EnvSteps envs) except -1 nogil:
    cdef Py_ssize_t env = 0, stop, count = envs.num_envs
    cdef char* env_obs = <char*>data(envs.env_obs)
    cdef bint ended
    cdef StepOut out = StepOut(
        env_obs, flags(envs.mask), <double*>data(envs.env_rewards), flags(envs.terminated),
        flags(envs.truncated), env_obs + cnp.PyArray_STRIDE(envs.env_obs, 0),
        <uint8_t*>data(envs.stepper.final_masks),
    )
    decode_actions(envs)
    while env < count:
        if env:
            check_interrupts(&envs.next_check, <PyObject*>None)
        stop = min(env + CHUNK, count)
        env = envs.stepper.step_range(env, stop, <char*>data(envs.env_actions), out)
        if env < stop:
            with gil:
                envs.stepper.fail(env)
    if not copy_finite(envs.obs, envs.env_obs, 0, 0, count * envs.obs_size):
        with gil:
            envs._take_obs(envs.env_obs[0])
    for env in range(count if envs.masked else 0):
        ended = out.terminated[env] | out.truncated[env]
        if not allows_any(envs, out.masks, env, envs.next_step and ended):
            with gil:
                envs._take_mask({"action_mask": envs.mask})
    return 0


cdef void decode_actions(EnvSteps envs) noexcept nogil:
    cdef Py_ssize_t env, i, width = cnp.PyArray_DIM(envs.action_limits, 1)
    cdef const double* limits = <double*>data(envs.action_limits)
    cdef void* to = data(envs.env_actions)
    cdef int kind = cnp.PyArray_TYPE(envs.env_actions)
    cdef int64_t index
    cdef double x
    for env in range(envs.num_envs):
        for i in range(width):
            if kind == cnp.NPY_INT64:
                index = (<int64_t*>data(envs.actions))[env * width + i]
                (<int64_t*>to)[env * width + i] = index + <int64_t>limits[i]
                continue
            x = limits[i] + limits[width + i] * (<float*>data(envs.actions))[env * width + i]
            x = min(max(x, limits[2 * width + i]), limits[3 * width + i])
            if kind == cnp.NPY_FLOAT32:
                (<float*>to)[env * width + i] = <float>x
            else:
                (<double*>to)[env * width + i] = x


cdef int take_final_states(EnvSteps envs) except -1 nogil:
    """What the stepper saw before its same-step resets."""
    cdef Py_ssize_t env, size = envs.obs_size, width = envs.mask_size
    for env in range(envs.num_envs):
        if not flags(envs.done)[env]:
            continue
        if envs.masked:
            memcpy(flags(envs.final_mask) + env * width, flags(envs.stepper.final_masks) + env * width, width)
            allows_any(envs, flags(envs.final_mask), env, True)
        if not copy_finite(envs.final_obs, envs.env_obs, env * size, (envs.num_envs + env) * size, size):
            with gil:
                row = slice(env, env + 1)
                envs.final_obs[row] = envs._finite(envs.final_obs[row], envs.terminated[row])
    return 0


cdef bint allows_any(EnvSteps envs, uint8_t* masks, Py_ssize_t env, bint unused) noexcept nogil:
    """An `unused` mask that allows nothing is made to allow everything."""
    cdef uint8_t* mask = masks + env * envs.mask_size
    if memchr(mask, True, envs.mask_size) != NULL:
        return True
    memset(mask, unused, envs.mask_size)
    return unused


cdef bint tally(EnvSteps envs) except -1 nogil:
    """Count the step, and return whether an episode ended."""
    cdef const double* rewards = <double*>data(envs.env_rewards)
    cdef const uint8_t* valid = flags(envs.valid)
    cdef double* returns = <double*>data(envs.returns)
    cdef double* episodes = <double*>data(envs.episodes)
    cdef int64_t* lengths = <int64_t*>data(envs.lengths)
    cdef Py_ssize_t env
    cdef bint ended = False
    for env in range(envs.num_envs):
        if valid[env] and not isfinite(<float>rewards[env]):
            with gil:
                raise NotFiniteError(
                    f"{envs.name} must give a reward that is finite in float32, got {rewards[env]}."
                )
    for env in range(envs.num_envs):
        (<float*>data(envs.rewards))[env] = <float>rewards[env] if valid[env] else 0
        flags(envs.terminated)[env] &= valid[env]
        flags(envs.truncated)[env] &= valid[env]
        flags(envs.done)[env] = flags(envs.terminated)[env] | flags(envs.truncated)[env]
        if valid[env]:
            envs.steps += 1
            returns[env] += rewards[env]
            lengths[env] += 1
        if flags(envs.done)[env]:
            ended, (<double*>data(envs.final_returns))[env] = True, returns[env]
            episodes[0] += 1
            episodes[1] += returns[env]
            episodes[2] += lengths[env]
            returns[env] = lengths[env] = 0
    return ended


cdef void push_frames(EnvSteps envs) noexcept nogil:
    cdef Py_ssize_t env, i, nbytes = envs.obs_bytes, depth = envs.depth
    for env in range(envs.num_envs if depth > 1 else 0):
        stack = <char*>data(envs.inputs) + env * depth * nbytes
        memmove(stack, stack + nbytes, (depth - 1) * nbytes)
        for i in range(depth - 1 if (<int64_t*>data(envs.lengths))[env] else 0, depth):
            memcpy(stack + i * nbytes, <char*>data(envs.obs) + env * nbytes, nbytes)


cdef bint copy_finite(cnp.ndarray to, cnp.ndarray source, Py_ssize_t to_start, Py_ssize_t start,
                      Py_ssize_t count) noexcept nogil:
    """Copy uint8 to uint8, or float32 or float64 to float32. False for other dtypes, NaN or infinity."""
    cdef int kind = cnp.PyArray_TYPE(source)
    if cnp.PyArray_TYPE(to) == cnp.NPY_UINT8:
        return kind == cnp.NPY_UINT8 and memcpy(flags(to) + to_start, flags(source) + start, count) != NULL
    cdef float* floats = <float*>data(to) + to_start
    cdef const double* doubles = <double*>data(source) + start
    cdef Py_ssize_t i
    cdef uint32_t bits, carries = 0
    if kind == cnp.NPY_FLOAT32:
        memcpy(floats, <float*>data(source) + start, 4 * count)
    elif kind == cnp.NPY_FLOAT64:
        for i in range(count):
            floats[i] = <float>doubles[i]
    else:
        return False
    for i in range(count):
        memcpy(&bits, floats + i, 4)
        carries |= (bits & 0x7f800000U) + 0x00800000U  # an exponent of all ones reaches the top bit
    return not carries >> 31
