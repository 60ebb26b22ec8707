"""The writer of rollout buffers: one step of every environment at a time, into a ring that never wraps."""

import numpy as np

from fastrl._core.buffers import arguments
from fastrl._core.buffers.field import Field
from fastrl._core.checks import refuse_values

cimport cython
cimport numpy as cnp
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.stdint cimport int64_t
from libc.string cimport memchr

from fastrl._core.buffers.layout cimport Scratch, integers
from fastrl._core.buffers.resets cimport (
    ABSENT,
    SKIPPED,
    UNKNOWN,
    ResetSteps,
    refuse_reset_step,
    reset_steps_of,
    step_flags,
    without_resets,
)
from fastrl._core.buffers.ring cimport Ring, wait_to_write
from fastrl._core.buffers.storage cimport append_rows
from fastrl._core.checks cimport as_floats, check_dims

cnp.import_array()

cdef cnp.dtype REAL = np.dtype(np.float32), FLAG = np.dtype(np.bool_)
cdef object MISSING = arguments.MISSING


cpdef int check_room(Ring ring, Py_ssize_t num_envs) except -1:
    if ring.storage.size == ring.storage.capacity:
        steps = ring.capacity // num_envs
        raise ValueError(f"The buffer is full, with {steps} steps; clear() it before adding more.")
    return 0


def missing_final_value():
    return ValueError("final_value must be the value of a truncated episode's final observation, got None.")


cdef checked_final_value(final_value, terminated, cnp.ndarray truncated):
    needed = truncated & ~step_flags("terminated", terminated, len(truncated))
    if final_value is not None:
        final_value = as_floats("final_value", final_value, REAL)
        check_dims("final_value", final_value, 1, cnp.PyArray_DIMS(truncated))
        refuse_values("final_value", final_value, needed & ~np.isfinite(final_value), "finite numbers")
    elif needed.any():
        raise missing_final_value()
    return final_value


@cython.final
cdef class RolloutWriter:
    """Writes step t of environment n to slot t * N + n of a ring that it lays out.

    The fields before "reward" are those of a batch. `flatten` is as in `TransitionWriter`.
    `episode_ends` is 1 for an environment whose last step ended an episode, and outlasts a rollout.
    """

    cdef readonly Ring ring
    cdef readonly cnp.ndarray episode_ends
    cdef ResetSteps reset_steps
    cdef cnp.npy_intp num_envs
    cdef cnp.ndarray zeros, all_valid
    cdef tuple extra_names
    cdef object flatten

    def __cinit__(self, steps, num_envs, obs, action, extras, *, flatten, autoreset, seed):
        fields = [
            *obs,
            action,
            *[Field(name, (), REAL, "finite") for name in ("log_prob", "value")],
            *[Field(name, (), REAL) for name in ("returns", "advantages")],
            *extras,
            Field("reward", (), REAL, "finite"),
            *[Field(name, (), FLAG) for name in ("terminated", "truncated", "valid")],
            *[Field(name, (), REAL) for name in ("final_value", "_raw_advantages")],
        ]
        self.ring = Ring(fields, steps * num_envs, seed=seed, what=f"steps {steps} by num_envs {num_envs}")
        self.num_envs, self.flatten = num_envs, flatten
        self.reset_steps, self.episode_ends = reset_steps_of(autoreset), np.zeros(num_envs, np.int64)
        self.zeros, self.all_valid = np.zeros(num_envs, REAL), np.ones(num_envs, FLAG)
        self.extra_names = tuple([field.name for field in extras])

    cdef int add(self, obs, action, reward, terminated, truncated, value, log_prob, final_value, valid,
                 dict extras) except -1:
        cdef tuple names = self.extra_names, more = ()
        if extras or names:
            more = tuple([extras[name] for name in names if name in extras])
            if not len(more) == len(names) == len(extras):
                raise TypeError(f"add() must be given the extra fields {list(names)}, got {list(extras)}.")
        cdef int64_t* ends = integers(self.episode_ends)
        cdef bint may_be_reset = valid is None and self.reset_steps == UNKNOWN
        valid = self.all_valid if valid is None else step_flags("valid", valid, self.num_envs)
        truncated = step_flags("truncated", truncated, self.num_envs)
        if self.reset_steps == SKIPPED:
            valid = without_resets(valid, ends, terminated, truncated, self.num_envs)
        if memchr(cnp.PyArray_DATA(truncated), 1, self.num_envs) != NULL:
            final_value = checked_final_value(final_value, terminated, truncated & valid)
        reward = as_floats("reward", reward, REAL)  # often float64, which would slow every field down

        zeros, leaves = self.zeros, (obs,) if self.flatten is None else tuple(self.flatten("obs", obs))
        cdef tuple row = leaves + (action, log_prob, value, zeros, zeros) + more + (
            reward, terminated, truncated, valid, zeros if final_value is None else final_value, zeros
        )
        cdef Ring ring = self.ring
        cdef Scratch scratch
        row = ring.layout.ordered(row, {})
        cdef const char* flags = cnp.PyArray_BYTES(valid)
        _owner = ring.layout.stage(PySequence_Fast_ITEMS(row), self.num_envs, flags, &scratch)
        wait_to_write(ring)
        check_room(ring, self.num_envs)
        cdef char** last = scratch.arrays + len(row) - 6
        cdef const float* rewards = <float*>last[0]
        cdef const char* is_terminated = last[1]
        cdef const char* is_truncated = last[2]
        cdef Py_ssize_t env, envs = self.num_envs
        for env in range(envs if may_be_reset else 0):
            if ends[env] and rewards[env] == 0 and not (is_terminated[env] or is_truncated[env]):
                refuse_reset_step(env)
        for env in range(envs if self.reset_steps != ABSENT else 0):
            ends[env] = (flags[env] != 0) & ((is_terminated[env] | is_truncated[env]) != 0)
        append_rows(&ring.storage, &ring.rng, scratch.arrays, 0, self.num_envs)
        return 0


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
            log_prob: The log-probability of `action`.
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
