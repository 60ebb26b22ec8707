"""One step of every environment into a rollout's ring."""

cimport numpy as cnp
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.string cimport memchr

from fastrl._core.buffers.ring cimport Ring
from fastrl._core.checks cimport as_flags, as_floats, check_dims

cnp.import_array()


cdef class RolloutFront:
    """A base class whose `add` reaches the ring with no Python frame on the way.

    `_blanks` has a zero and a true flag for each environment, `_extra_names` the names of the extra fields,
    and `_flatten` is as in `Transitions`. The subclass has `_refuse_more` and `_checked_final_value`.
    """

    cdef public Ring _ring
    cdef public tuple _blanks, _extra_names
    cdef public object _flatten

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
        if self._ring is None or self._blanks is None:
            raise RuntimeError("The buffer was never initialised.")
        cdef cnp.ndarray zeros = self._blanks[0]
        cdef cnp.npy_intp envs = len(zeros)
        cdef tuple names = self._extra_names, more = ()
        if extras or names:
            more = tuple([extras[name] for name in names if name in extras])
            if not len(more) == len(names) == len(extras):
                raise TypeError(f"add() must be given the extra fields {list(names)}, got {list(extras)}.")
        valid = self._blanks[1] if valid is None else as_flags("valid", valid)
        check_dims("valid", valid, 1, &envs)
        truncated = as_flags("truncated", truncated)
        check_dims("truncated", truncated, 1, &envs)
        if memchr(cnp.PyArray_DATA(truncated), 1, envs) != NULL:
            final_value = self._checked_final_value(final_value, terminated, truncated & valid)
        reward = as_floats("reward", reward, zeros.dtype)  # often float64, which would slow every field down

        leaves = (obs,) if self._flatten is None else tuple(self._flatten("obs", obs))
        cdef tuple row = leaves + (action, log_prob, value, zeros, zeros) + more + (
            reward, terminated, truncated, valid, zeros if final_value is None else final_value, zeros
        )
        cdef Ring ring = self._ring
        row = ring.layout.ordered(row, {})
        _staged = ring.stage(ring.layout, PySequence_Fast_ITEMS(row), envs, cnp.PyArray_BYTES(valid))
        if ring.size < ring.capacity:
            ring.write(0, envs)
        else:
            self._refuse_more()
