"""The writer of rollout buffers: one step of every environment at a time, into a ring that never wraps."""

import numpy as np

from fastrl._core.buffers.field import Field
from fastrl._core.checks import refuse_values

cimport cython
cimport numpy as cnp
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.string cimport memchr

from fastrl._core.buffers.layout cimport Scratch
from fastrl._core.buffers.ring cimport Ring, wait_to_write
from fastrl._core.buffers.storage cimport append_rows
from fastrl._core.checks cimport as_flags, as_floats, check_dims

cnp.import_array()

cdef cnp.dtype REAL = np.dtype(np.float32), FLAG = np.dtype(np.bool_)


cpdef int check_room(Ring ring, Py_ssize_t num_envs) except -1:
    if ring.storage.size == ring.storage.capacity:
        steps = ring.capacity // num_envs
        raise ValueError(f"The buffer is full, with {steps} steps; clear() it before adding more.")
    return 0


def missing_final_value():
    return ValueError("final_value must be the value of a truncated episode's final observation, got None.")


cdef checked_final_value(final_value, terminated, cnp.ndarray truncated):
    terminated = as_flags("terminated", terminated)
    check_dims("terminated", terminated, 1, cnp.PyArray_DIMS(truncated))
    needed = truncated & ~terminated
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
    """

    cdef readonly Ring ring
    cdef cnp.npy_intp num_envs
    cdef cnp.ndarray zeros, all_valid
    cdef tuple extra_names
    cdef object flatten

    def __cinit__(self, steps, num_envs, obs, action, extras, *, flatten, seed):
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
        self.zeros, self.all_valid = np.zeros(num_envs, REAL), np.ones(num_envs, FLAG)
        self.extra_names = tuple([field.name for field in extras])

    cdef int add(self, obs, action, reward, terminated, truncated, value, log_prob, final_value, valid,
                 dict extras) except -1:
        cdef tuple names = self.extra_names, more = ()
        if extras or names:
            more = tuple([extras[name] for name in names if name in extras])
            if not len(more) == len(names) == len(extras):
                raise TypeError(f"add() must be given the extra fields {list(names)}, got {list(extras)}.")
        valid = self.all_valid if valid is None else as_flags("valid", valid)
        check_dims("valid", valid, 1, &self.num_envs)
        truncated = as_flags("truncated", truncated)
        check_dims("truncated", truncated, 1, &self.num_envs)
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
        append_rows(&ring.storage, &ring.rng, scratch.arrays, 0, self.num_envs)
        return 0


cdef class RolloutFront:
    """A base class whose `add` reaches the ring with no Python frame on the way."""

    cdef public RolloutWriter _step_writer

    def add(self, /, obs, action, reward, terminated, truncated, value, log_prob, *, final_value=None,
            valid=None, **extras):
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
            **extras: A value for each of `extra_fields`.
        """
        cdef RolloutWriter writer = self._step_writer
        if writer is None:
            raise RuntimeError("The buffer was never initialised.")
        writer.add(obs, action, reward, terminated, truncated, value, log_prob, final_value, valid, extras)
