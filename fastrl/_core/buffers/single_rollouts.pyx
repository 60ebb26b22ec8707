"""The writer of `RolloutBuffer`: one step of one environment at a time, into a ring that never wraps."""

import numpy as np

from fastrl._core.buffers.field import Field
from fastrl._core.buffers.rollouts import check_room, missing_final_value

cimport numpy as cnp
from cpython.object cimport PyObject

from fastrl._core.buffers.layout cimport ONE_ROW, Scratch
from fastrl._core.buffers.ring cimport Ring, wait_to_write
from fastrl._core.buffers.storage cimport append_row
from fastrl._core.checks cimport as_real

cnp.import_array()

# Those of a row after "state" and "action_unbounded".
FIELDS = tuple([
    Field(name, (1,), np.dtype(np.bool_ if name == "truncated" else np.float32), rule, squeeze=True)
    for name, rule in [
        ("log_prob", "finite"), ("returns", None), ("advantages", None), ("reward", "finite"),
        ("done", "binary"), ("value", "finite"), ("truncated", None), ("final_value", None),
        ("_raw_advantages", None),
    ]
])
cdef enum:
    DONE = 6
    TRUNCATED = 8
    FINAL_VALUE = 9
    WIDTH = 11

cdef object zero = np.zeros(1, np.float32), unset = -zero
UNSET = unset  # reads as 0, but can be told from a return or an advantage that the user wrote


cdef class SingleRolloutFront:
    """A base class whose `add` reaches the ring with no Python frame on the way."""

    cdef public Ring _ring

    def add(self, state, action_unbounded, log_prob, reward, done, value, *, truncated=False,
            final_value=None):
        """Store one step.

        Args:
            state: The state in which the action was taken.
            action_unbounded: The action as sampled, before clipping.
            log_prob: Its log-probability.
            reward: A finite number.
            done: Whether the step led to a terminal state.
            value: The value of `state`.
            truncated: Whether the episode was cut short, as by a time limit; `done` is then false.
            final_value: The value of a truncated episode's final state.
        """
        cdef Ring ring = self._ring
        if ring is None or ring.layout.width != WIDTH:
            raise RuntimeError("The buffer was never initialised.")
        cdef PyObject* row[WIDTH]
        row[:] = [
            <PyObject*>state, <PyObject*>action_unbounded, <PyObject*>log_prob, <PyObject*>unset,
            <PyObject*>unset, <PyObject*>reward, <PyObject*>done, <PyObject*>value, <PyObject*>truncated,
            <PyObject*>zero, <PyObject*>zero,
        ]
        cdef Scratch scratch
        cdef float final
        _owner = ring.layout.stage(row, ONE_ROW, NULL, &scratch)
        if scratch.arrays[TRUNCATED][0] and (<float*>scratch.arrays[DONE])[0] == 0:
            if final_value is None:
                raise missing_final_value()
            stored = ring.layout.converted(FINAL_VALUE, as_real("final_value", final_value), ONE_ROW)
            final = (<float*>cnp.PyArray_DATA(stored))[0]
            scratch.arrays[FINAL_VALUE] = <char*>&final
        wait_to_write(ring)
        if ring.storage.size == ring.storage.capacity:
            check_room(ring, 1)
        append_row(&ring.storage, &ring.rng, scratch.arrays, 0)
