"""The writer of rollout buffers: one step of every environment at a time, into a ring that never wraps."""

from math import prod

import numpy as np

from fastrl._core.buffers import arguments
from fastrl._core.buffers.field import Field
from fastrl._core.checks import refuse_values
from fastrl._core.memory import check_fits

cimport cython
cimport numpy as cnp
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.math cimport isfinite
from libc.stdint cimport int64_t
from libc.string cimport memchr

from fastrl._core.buffers.layout cimport Layout, Scratch, integers
from fastrl._core.buffers.resets cimport (
    ABSENT,
    SKIPPED,
    UNKNOWN,
    ResetSteps,
    refuse_reset_step,
    reset_steps_of,
)
from fastrl._core.buffers.ring cimport Ring, wait_to_write
from fastrl._core.buffers.storage cimport append_rows
from fastrl._core.checks cimport as_floats

cnp.import_array()

# The last fields of a row.
cdef enum:
    REWARD, TERMINATED, TRUNCATED, VALID, FINAL_VALUE, RAW_ADVANTAGES, TAIL

cdef cnp.dtype REAL = np.dtype(np.float32), FLAG = np.dtype(np.bool_)
cdef object MISSING = arguments.MISSING


cpdef int check_room(Ring ring, Py_ssize_t num_envs) except -1:
    if ring.storage.size == ring.storage.capacity:
        steps = ring.capacity // num_envs
        raise ValueError(f"The buffer is full, with {steps} steps; clear() it before adding more.")
    return 0


def missing_final_value():
    return ValueError("final_value must be the value of a truncated episode's final observation, got None.")


@cython.final
cdef class RolloutWriter:
    """Writes step t of environment n to slot t * N + n of a ring that it lays out.

    The fields before "reward" are those of a batch. `flatten_obs` and `flatten_action` give the leaves of
    a Dict or Tuple, and are None for an array.

    `episode_ends` is 1 for an environment whose last step ended an episode, and outlasts a rollout.
    `joint_log_probs` is whether the stored log-probabilities came without the axes of `reward_shape`, along
    which they are then repeated.
    """

    cdef readonly Ring ring
    cdef readonly cnp.ndarray episode_ends
    cdef public bint joint_log_probs
    cdef ResetSteps reset_steps
    cdef cnp.npy_intp num_envs
    cdef Py_ssize_t components  # of one reward
    cdef cnp.ndarray zeros, all_valid
    cdef tuple extra_names
    cdef object flatten_obs, flatten_action

    def __cinit__(self, steps, num_envs, obs, actions, extras, *, flatten_obs, flatten_action, reward_shape,
                  autoreset, seed):
        fields = [
            *obs,
            *actions,
            *[Field(name, reward_shape, REAL, "finite") for name in ("log_prob", "value")],
            *[Field(name, reward_shape, REAL) for name in ("returns", "advantages")],
            *extras,
            Field("reward", reward_shape, REAL, "finite"),
            *[Field(name, (), FLAG) for name in ("terminated", "truncated", "valid")],
            *[Field(name, reward_shape, REAL) for name in ("final_value", "_raw_advantages")],
        ]
        what = f"steps {steps} by num_envs {num_envs}"
        if reward_shape:
            check_fits(f"{what} by reward_shape {reward_shape}", 28 * steps * num_envs * prod(reward_shape))
        self.ring = Ring(fields, steps * num_envs, seed=seed, what=what)
        self.num_envs, self.components = num_envs, prod(reward_shape)
        self.flatten_obs, self.flatten_action = flatten_obs, flatten_action
        self.reset_steps, self.episode_ends = reset_steps_of(autoreset), np.zeros(num_envs, np.int64)
        self.zeros, self.all_valid = np.zeros((num_envs, *reward_shape), REAL), np.ones(num_envs, FLAG)
        self.extra_names = tuple([field.name for field in extras])

    cdef int add(self, obs, action, reward, terminated, truncated, value, log_prob, final_value, valid,
                 dict extras) except -1:
        cdef Ring ring = self.ring
        cdef Layout layout = ring.layout
        cdef Py_ssize_t env, envs = self.num_envs
        cdef bint joint = False
        zeros = self.zeros
        if cnp.PyArray_NDIM(zeros) > 1:
            log_prob = as_floats("log_prob", log_prob, REAL)
            joint = log_prob.shape == (envs,)
            log_prob = log_prob.repeat(self.components).reshape((<object>zeros).shape) if joint else log_prob
        cdef tuple row = (
            obs, action, log_prob, value, zeros, zeros, reward, terminated, truncated,
            self.all_valid if valid is None else valid, zeros if final_value is None else final_value, zeros,
        )
        if extras or self.extra_names or self.flatten_obs is not None or self.flatten_action is not None:
            row = layout.ordered(self.whole_row(row, extras), {})
        cdef Scratch scratch
        _owner = layout.read(PySequence_Fast_ITEMS(row), envs, &scratch)
        cdef char** tail = scratch.arrays + layout.width - TAIL
        cdef int64_t* ends = integers(self.episode_ends)
        if self.reset_steps == SKIPPED:
            _kept = self.leave_out_resets(tail)
        if memchr(tail[TRUNCATED], 1, envs) != NULL:
            self.check_final_value(tail, final_value)
        _mended = layout.apply_rules(scratch.arrays, envs, tail[VALID])

        wait_to_write(ring)
        check_room(ring, envs)
        if ring.storage.size and joint != self.joint_log_probs:
            shape = (envs,) if self.joint_log_probs else (<object>zeros).shape
            raise ValueError(f"log_prob must have shape {shape}, as in this rollout's earlier steps.")
        for env in range(envs if valid is None and self.reset_steps == UNKNOWN else 0):
            if ends[env] and not ended(tail, env) and self.has_no_reward(tail, env):
                refuse_reset_step(env)
        for env in range(envs if self.reset_steps != ABSENT else 0):
            ends[env] = (tail[VALID][env] != 0) & ended(tail, env)
        self.joint_log_probs = joint
        append_rows(&ring.storage, &ring.rng, scratch.arrays, 0, envs)
        return 0

    cdef tuple whole_row(self, tuple row, dict extras):
        """`row`, with the leaves in place of obs and action, and with the extra fields."""
        more = [extras[name] for name in self.extra_names if name in extras]
        if not len(more) == len(self.extra_names) == len(extras):
            names = list(self.extra_names)
            raise TypeError(f"add() must be given the extra fields {names}, got {list(extras)}.")
        obs = row[:1] if self.flatten_obs is None else self.flatten_obs("obs", row[0])
        actions = row[1:2] if self.flatten_action is None else self.flatten_action("action", row[1])
        return (*obs, *actions, *row[2:6], *more, *row[6:])

    cdef leave_out_resets(self, char** tail):
        """Make the reset steps not valid, in a copy whose owner is returned. A step that ends is not one."""
        cdef const int64_t* ends = integers(self.episode_ends)
        cdef Py_ssize_t env
        cdef cnp.ndarray valid = cnp.PyArray_EMPTY(1, &self.num_envs, cnp.NPY_BOOL, 0)
        for env in range(self.num_envs):
            cnp.PyArray_BYTES(valid)[env] = (tail[VALID][env] != 0) & ((ends[env] == 0) | ended(tail, env))
        tail[VALID] = cnp.PyArray_BYTES(valid)
        return valid

    cdef int check_final_value(self, char** tail, final_value) except -1:
        cdef Py_ssize_t env, i
        for env in range(self.num_envs):
            if not tail[TRUNCATED][env] or tail[TERMINATED][env] or not tail[VALID][env]:
                continue
            if final_value is None:
                raise missing_final_value()
            for i in range(env * self.components, (env + 1) * self.components):
                if not isfinite((<float*>tail[FINAL_VALUE])[i]):
                    values = as_floats("final_value", final_value, REAL)
                    wrong = (np.arange(values.size) == i).reshape((<object>values).shape)
                    refuse_values("final_value", values, wrong, "finite numbers")
        return 0

    cdef bint has_no_reward(self, char** tail, Py_ssize_t env) noexcept:
        cdef Py_ssize_t i
        for i in range(env * self.components, (env + 1) * self.components):
            if (<float*>tail[REWARD])[i] != 0:
                return False
        return True


cdef inline bint ended(char** tail, Py_ssize_t env) noexcept:
    return (tail[TERMINATED][env] | tail[TRUNCATED][env]) != 0


cdef class RolloutFront:
    """A base class whose `add` reaches the ring with no Python frame on the way."""

    cdef public RolloutWriter _step_writer

    def add(self, /, obs=MISSING, action=MISSING, reward=MISSING, terminated=MISSING, truncated=MISSING,
            value=MISSING, log_prob=MISSING, *, final_value=None, valid=None, **extras):
        """Store one step of every environment. Each argument has a leading axis of `num_envs`.

        Args:
            obs: The observation in which `action` was taken.
            action: As sampled, before any clipping.
            reward: Finite, like `value` and `log_prob`.
            terminated: Whether the step led to a terminal state.
            truncated: Whether the episode was cut short, as by a time limit.
            value: The value of `obs`.
            log_prob: The log-probability of `action`. With `reward_shape`, it has those axes too, one for
                each agent, or none of them.
            final_value: The value of the final observation. Needed, and read, only where truncated.
            valid: False for an environment that only reset on this step, which no batch will show.
                With `autoreset`, the buffer finds these itself.
            **extras: A value for each of `extra_fields`.
        """
        cdef RolloutWriter writer = self._step_writer
        if writer is None:
            raise RuntimeError("The buffer was never initialised.")
        if (obs is MISSING or action is MISSING or reward is MISSING or terminated is MISSING
                or truncated is MISSING or value is MISSING or log_prob is MISSING):
            raise arguments.wrong_arguments(
                RolloutFront.add, (obs, action, reward, terminated, truncated, value, log_prob), extras,
                writer.extra_names,
            )
        writer.add(obs, action, reward, terminated, truncated, value, log_prob, final_value, valid, extras)


arguments.hide_defaults(RolloutFront.add)
