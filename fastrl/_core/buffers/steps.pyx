"""What the trainers do at each step of their environments, for a small part of its cost in NumPy."""

import numpy as np

cimport numpy as cnp
from libc.math cimport isfinite, sqrt
from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memcpy

from fastrl._core.checks cimport as_flags, as_floats, check_dims, has_dims, is_ready

cnp.import_array()

cdef enum:
    MAX_AXES = 32

cdef object NO = np.array([False]), YES = np.array([True])
cdef cnp.dtype FLOAT32 = np.dtype(np.float32)


class NotFiniteError(FloatingPointError, ValueError):
    """An environment gave a number that no network can learn from."""


cpdef copy_rows(obs, tuple lead, tuple shape, cnp.dtype dtype):
    """A new (rows, *shape) array from (*lead, *shape) `obs`. None unless that is a finite, plain copy."""
    cdef cnp.npy_intp dims[MAX_AXES]
    cdef int axis, skip = 1 - len(lead), ndim = 1 + len(shape)
    if skip < 0 or ndim > MAX_AXES:
        return None
    dims[0] = 1 if skip else lead[0]
    for axis in range(1, ndim):
        dims[axis] = shape[axis - 1]
    if dtype.type_num == cnp.NPY_FLOAT32 and is_ready(obs, cnp.NPY_FLOAT64):
        obs = as_floats("obs", obs, FLOAT32)
    if not (is_ready(obs, dtype.type_num) and has_dims(obs, ndim - skip, &dims[skip])):
        return None
    rows = cnp.PyArray_EMPTY(ndim, dims, dtype.type_num, 0)
    if dtype.type_num != cnp.NPY_FLOAT32:
        memcpy(cnp.PyArray_DATA(rows), cnp.PyArray_DATA(obs), cnp.PyArray_NBYTES(obs))
        return rows
    cdef const uint32_t* source = <uint32_t*>cnp.PyArray_DATA(obs)
    cdef uint32_t* target = <uint32_t*>cnp.PyArray_DATA(rows)
    cdef uint32_t carries = 0
    cdef Py_ssize_t index
    for index in range(cnp.PyArray_SIZE(obs)):
        target[index] = source[index]
        carries |= (source[index] & 0x7f800000U) + 0x00800000U  # an exponent of all ones reaches the top bit
    return None if carries >> 31 else rows


cdef class EnvSteps:
    """Steps an environment or a vector of them, and counts their episodes. The rest is left to callbacks.

    Args:
        lead: (N,) for a vector environment, and () for a single one, whose results are scalars.
        step: The environment's.
        decode: From a network's actions to the environment's.
        plain: The shape and dtype of an encoded observation, if that is the observation itself.
        encode: From any other observation and `terminated` to the encoded observation.
        read_mask: From the info, `terminated` and `truncated` to the mask, if `mask` is not None.
        end_episodes: Is told which episodes ended, `terminated` and the info. Returns the transition's
            `next_obs` and `next_mask`.

    Attributes:
        obs: The encoded observations to act on next.
        mask: The actions allowed there, or None.
        valid: False for each environment whose next step will only reset it; None if there is none.
        episodes: (environment, return, length) of those that have ended, until the reader clears the list.
        steps: Transitions so far.
        any_truncated: Whether the last step truncated an episode.
        just_reset: False after a step.
    """

    cdef public object obs, mask, valid
    cdef readonly list episodes
    cdef readonly cnp.npy_intp num_envs
    cdef public int64_t steps
    cdef public bint any_truncated, just_reset
    cdef double[::1] totals
    cdef int64_t[::1] counts
    cdef tuple lead, plain
    cdef object no, env_step, decode, encode, read_mask, end_episodes

    def __init__(self, tuple lead, step, decode, tuple plain, encode, read_mask, end_episodes):
        self.lead, self.plain, self.episodes, self.num_envs = lead, plain, [], lead[0] if lead else 1
        self.totals, self.counts = np.zeros(self.num_envs), np.zeros(self.num_envs, np.int64)
        self.no = no_flags(self.num_envs)
        self.env_step, self.decode, self.encode = step, decode, encode
        self.read_mask, self.end_episodes = read_mask, end_episodes

    @property
    def returns(self):
        return np.asarray(self.totals)

    @property
    def lengths(self):
        return np.asarray(self.counts)

    def step(self, actions):
        """Returns rewards, next_obs, next_mask, terminated, truncated and the step's `valid`."""
        obs, rewards, terminated, truncated, info = self.env_step(self.decode(actions))
        next_obs = None if self.plain is None else copy_rows(obs, self.lead, self.plain[0], self.plain[1])
        terminated = flags("terminated", terminated, self.num_envs)
        truncated = flags("truncated", truncated, self.num_envs)
        self.obs = next_obs = self.encode(obs, terminated) if next_obs is None else next_obs
        self.mask = next_mask = None if self.mask is None else self.read_mask(info, terminated, truncated)
        valid, self.valid, self.just_reset = self.valid, None, False
        rewards, terminated, truncated, done = self.tally(rewards, terminated, truncated, valid)
        if done is not None:
            next_obs, next_mask = self.end_episodes(done, terminated, info)
        return rewards, next_obs, next_mask, terminated, truncated, valid

    cdef tuple tally(self, rewards, terminated, truncated, valid):
        """Arrays of rewards, terminated and truncated; and which episodes ended, or None if none did."""
        cdef cnp.npy_intp env, count = self.num_envs
        rewards = reals("rewards", rewards, count)
        valid = None if valid is None else flags("valid", valid, count)
        for env in range(count):
            if not isfinite(<float>real_at(rewards, env)) and (valid is None or bytes_of(valid)[env]):
                raise NotFiniteError(
                    f"The environment's reward must be finite in float32, got {real_at(rewards, env)}."
                )
        gains, ends, cuts, done = cnp.PyArray_ZEROS(1, &count, cnp.NPY_FLOAT32, 0), self.no, self.no, None
        self.any_truncated = False
        for env in range(count):
            if valid is not None and not bytes_of(valid)[env]:
                continue
            self.steps += 1
            (<float*>cnp.PyArray_DATA(gains))[env] = <float>real_at(rewards, env)
            self.totals[env] += real_at(rewards, env)
            self.counts[env] += 1
            if bytes_of(terminated)[env] or bytes_of(truncated)[env]:
                if done is None:
                    ends, cuts, done = no_flags(count), no_flags(count), no_flags(count)
                bytes_of(ends)[env], bytes_of(cuts)[env] = bytes_of(terminated)[env], bytes_of(truncated)[env]
                self.any_truncated |= bytes_of(truncated)[env]
                bytes_of(done)[env] = True
                self.episodes.append((env, self.totals[env], self.counts[env]))
                self.totals[env] = self.counts[env] = 0
        return gains, ends, cuts, done


cdef class RewardScale:
    """Divides rewards by the root mean square of the discounted returns so far, to keep values near 1."""

    cdef public double squares
    cdef public int64_t count
    cdef cnp.ndarray returns
    cdef double gamma

    def __cinit__(self, num_envs, double gamma):
        self.returns, self.gamma = np.zeros(num_envs), gamma

    def scaled(self, rewards, terminated, truncated):
        cdef cnp.npy_intp env, envs = len(self.returns)
        cdef double* returns = <double*>cnp.PyArray_DATA(self.returns)
        rewards = reals("rewards", rewards, envs)
        terminated, truncated = flags("terminated", terminated, envs), flags("truncated", truncated, envs)
        result = cnp.PyArray_EMPTY(1, &envs, cnp.NPY_FLOAT32, 0)
        for env in range(envs):
            returns[env] = self.gamma * returns[env] + real_at(rewards, env)
            self.squares += returns[env] * returns[env]
            if bytes_of(terminated)[env] or bytes_of(truncated)[env]:
                returns[env] = 0
        self.count += envs
        cdef double size = sqrt(self.squares / self.count) if self.squares else 1
        for env in range(envs):
            (<float*>cnp.PyArray_DATA(result))[env] = <float>(real_at(rewards, env) / size)
        return result


cdef cnp.ndarray reals(str name, value, cnp.npy_intp count):
    cdef cnp.ndarray array
    if count == 1 and isinstance(value, (float, int)):
        array = cnp.PyArray_EMPTY(1, &count, cnp.NPY_FLOAT64, 0)
        (<double*>cnp.PyArray_DATA(array))[0] = value
        return array
    return one_each(name, as_floats(name, value), count)


cdef cnp.ndarray flags(str name, value, cnp.npy_intp count):
    if count == 1 and (value is False or value is True):
        return YES if value else NO
    return one_each(name, as_flags(name, value), count)


cdef inline cnp.ndarray one_each(str name, cnp.ndarray array, cnp.npy_intp count):
    if count != 1 or cnp.PyArray_SIZE(array) != 1:
        check_dims(name, array, 1, &count)
    return array


cdef inline no_flags(cnp.npy_intp count):
    return cnp.PyArray_ZEROS(1, &count, cnp.NPY_BOOL, 0)


cdef inline char* bytes_of(array) noexcept:
    return cnp.PyArray_BYTES(<cnp.ndarray>array)


cdef inline double real_at(array, Py_ssize_t index) noexcept:
    if cnp.PyArray_TYPE(<cnp.ndarray>array) == cnp.NPY_FLOAT32:
        return (<float*>bytes_of(array))[index]
    return (<double*>bytes_of(array))[index]
