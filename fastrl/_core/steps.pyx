"""What the trainers do after each step of their environments, for a small part of its cost in NumPy."""

import numpy as np

cimport numpy as cnp
from cpython.float cimport PyFloat_CheckExact
from libc.math cimport sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from fastrl._core.checks cimport as_flags, as_floats, as_numbers, as_out, check_dims, has_dims, is_ready

cnp.import_array()

cdef object NO = np.array([False]), YES = np.array([True])
cdef cnp.dtype FLOAT32 = np.dtype(np.float32), FLOAT64 = np.dtype(np.float64), INT64 = np.dtype(np.int64)
cdef tuple SMALL_ACTIONS = tuple(np.arange(256))  # Gymnasium checks NumPy's integers faster than Python's


cdef class SingleStep:
    """A base class with the `step` of `agents._envs.SingleEnv`, which describes the attributes.

    Anything unusual is left to the subclass's `observations`, `actions`, `_read_mask` and `_end_episode`.
    `_row` is like a row of observations if those are plain arrays, and `_indexed` whether a choice is the
    action itself.
    """

    cdef public object obs, mask, _env_step
    cdef public cnp.ndarray _row
    cdef public Py_ssize_t steps, _length
    cdef public double _return
    cdef public bint any_truncated, just_reset, _indexed

    def step(self, choices):
        obs, reward, terminated, truncated, info = self._env_step(self.action_of(choices))
        if not PyFloat_CheckExact(reward):
            reward = float(reward) if np.isscalar(reward) else as_numbers("reward", reward).item()
        cdef double gain = reward
        cdef bint ended = terminated, cut = truncated
        rewards = cnp.PyArray_EMPTY(1, [1], cnp.NPY_FLOAT32, 0)
        (<float*>cnp.PyArray_DATA(rewards))[0] = <float>gain
        self.obs = next_obs = self.row_of(obs)
        self.mask = next_mask = None if self.mask is None else self._read_mask(info, ())
        self.any_truncated, self.just_reset = cut, False
        self.steps += 1
        self._return += gain
        self._length += 1
        if ended or cut:
            self._end_episode()
        return rewards, next_obs, next_mask, YES if ended else NO, YES if cut else NO, None

    cdef action_of(self, choices):
        cdef int64_t choice
        if self._indexed and is_ready(choices, cnp.NPY_INT64) and cnp.PyArray_SIZE(choices) == 1:
            choice = (<int64_t*>cnp.PyArray_DATA(choices))[0]
            if 0 <= choice < len(SMALL_ACTIONS):
                return SMALL_ACTIONS[choice]
        return self.actions.one(choices)

    cpdef row_of(self, obs):
        """A new array of one row."""
        cdef cnp.ndarray like = self._row
        if like is None or not cnp.PyArray_NDIM(like):
            return self.observations.one(obs)
        cdef int kind = cnp.PyArray_TYPE(like), ndim = cnp.PyArray_NDIM(like)
        if kind == cnp.NPY_FLOAT32 and is_ready(obs, cnp.NPY_FLOAT64):
            obs = as_floats("obs", obs, FLOAT32)
        if not (is_ready(obs, kind) and has_dims(obs, ndim - 1, cnp.PyArray_DIMS(like) + 1)):
            return self.observations.one(obs)
        row = cnp.PyArray_EMPTY(ndim, cnp.PyArray_DIMS(like), kind, 0)
        memcpy(cnp.PyArray_DATA(row), cnp.PyArray_DATA(obs), cnp.PyArray_NBYTES(obs))
        return row


def tally(rewards, terminated, truncated, valid, cnp.ndarray returns not None, lengths,
          list episodes not None):
    """Adds a vector environment's step to the `returns` and `lengths` of its episodes, in place.

    Those that end move to `episodes`, as (environment, return, length). Only `valid` steps count.

    Returns:
        New arrays of rewards, terminated and truncated; which episodes ended, or None if none did; whether
        any was truncated; and the number of transitions.
    """
    cdef cnp.npy_intp env, count = len(returns), steps = 0
    cdef double* totals = <double*>cnp.PyArray_DATA(as_out("returns", returns, (count,), FLOAT64))
    cdef int64_t* counts = <int64_t*>cnp.PyArray_DATA(as_out("lengths", lengths, (count,), INT64))
    rewards = reals("rewards", rewards, count)
    terminated, truncated = flags("terminated", terminated, count), flags("truncated", truncated, count)
    valid = None if valid is None else flags("valid", valid, count)
    gains, ends = cnp.PyArray_ZEROS(1, &count, cnp.NPY_FLOAT32, 0), no_flags(count)
    cuts, done = no_flags(count), None
    cdef bint any_cut = False
    for env in range(count):
        if valid is not None and not bytes_of(valid)[env]:
            continue
        steps += 1
        (<float*>cnp.PyArray_DATA(gains))[env] = <float>real_at(rewards, env)
        totals[env] += real_at(rewards, env)
        counts[env] += 1
        if bytes_of(terminated)[env] or bytes_of(truncated)[env]:
            bytes_of(ends)[env], bytes_of(cuts)[env] = bytes_of(terminated)[env], bytes_of(truncated)[env]
            any_cut |= bytes_of(truncated)[env]
            done = no_flags(count) if done is None else done
            bytes_of(done)[env] = True
            episodes.append((env, totals[env], counts[env]))
            totals[env] = counts[env] = 0
    return gains, ends, cuts, done, any_cut, steps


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
    cdef cnp.ndarray array = as_floats(name, value)
    check_dims(name, array, 1, &count)
    return array


cdef cnp.ndarray flags(str name, value, cnp.npy_intp count):
    cdef cnp.ndarray array = as_flags(name, value)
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
