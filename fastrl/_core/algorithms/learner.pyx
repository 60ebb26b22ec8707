"""What the algorithms share: checking a batch, running it through a network, and the optimizer's step.

An algorithm is a `Learner` with a struct for each kind of batch and a `Pass` over it. Its Python methods
check the arrays, fill the struct and call `run_interruptibly`. Compiled code calls `run` and `Adam.step`.
"""

import numpy as np

from fastrl._core.algorithms.errors import diverged
from fastrl._core.checks import refuse_values

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport isfinite
from libc.stdint cimport int64_t, uint64_t

from fastrl._core.checks cimport as_dtype, as_flags, as_floats, check_dims
from fastrl._core.nn.denormals cimport flush_denormals, set_float_mode
from fastrl._core.nn.mlp cimport BRIEF_WORK, WORK_BETWEEN_SIGNALS

cnp.import_array()

cdef cnp.dtype FLOAT32 = np.dtype(np.float32), INT64 = np.dtype(np.int64)


cdef class Learner:
    """Takes a batch through a network chunk by chunk, so that memory does not grow with the batch size.

    `poll`, if set, is called every few milliseconds of a long batch, and may raise to abandon it. No weight
    has changed by then. One thread at a time may use a learner.
    """

    def __cinit__(self, Network network not None, Adam adam not None, rng, *_arguments, **_options):
        value_net = network.value_net
        if network.action_net.gradients is None or (value_net is not None and value_net.gradients is None):
            raise ValueError("network must have gradients to be trained.")
        self.network, self.adam, self.bit_generator = network, adam, rng.bit_generator
        self.rng = <bitgen_t*>PyCapsule_GetPointer(self.bit_generator.capsule, "BitGenerator")

    cdef void run(self, Pass method, void* batch, Py_ssize_t start, Py_ssize_t end,
                  bint training) noexcept nogil:
        """Calls `method` on each chunk of [start, end). `training` flushes denormals meanwhile."""
        cdef uint64_t mode = flush_denormals() if training else 0
        while start < end:
            method(self, batch, start, min(self.network.chunk, end - start))
            start += self.network.chunk
        if training:
            set_float_mode(mode)

    cdef int run_interruptibly(self, Pass method, void* batch, Py_ssize_t size, bint training) except -1:
        """`run` on a whole batch. A long one releases the GIL, and pauses for signals and `poll`."""
        cdef Py_ssize_t start = 0, end, chunk = self.network.chunk, cost = self.network.work_per_obs
        if size <= BRIEF_WORK // cost:
            self.run(method, batch, 0, size, training)
            return 0
        while start < size:
            if start:
                PyErr_CheckSignals()
                if self.poll is not None:
                    self.poll()
            end = min(size, start + chunk * (1 + WORK_BETWEEN_SIGNALS // chunk // (cost + 1000)))
            with nogil:
                self.run(method, batch, start, end, training)
            start = end
        return 0

    cdef int minimize(self, double loss, double learning_rate) except -1:
        """One step of Adam. If `loss` or the gradient is not finite, raises and changes nothing."""
        cdef bint finite = isfinite(<float>loss)
        if self.adam.size < BRIEF_WORK // 16:
            finite = finite and self.adam.step(learning_rate)
        else:
            with nogil:
                finite = finite and self.adam.step(learning_rate)
        if not finite:
            raise diverged("the loss or its gradient")
        return 0

    cdef cnp.ndarray as_obs(self, str name, value, Py_ssize_t batch_size=-1):
        """Without `batch_size`, any number of observations."""
        cdef cnp.ndarray array = as_floats(name, value, FLOAT32)
        batch_size = len(array) if batch_size < 0 else batch_size
        if len(array) != batch_size or cnp.PyArray_SIZE(array) != batch_size * self.network.obs_size:
            raise ValueError(
                f"{name} must have {batch_size} rows of {self.network.obs_size} numbers, "
                f"got shape {(<object>array).shape}."
            )
        return array

    cdef cnp.ndarray as_mask(self, str name, value, Py_ssize_t batch_size):
        """None stays None."""
        if value is None:
            return None
        cdef cnp.ndarray array = as_flags(name, value)
        check_dims(name, array, 2, [batch_size, self.network.num_actions])
        return array

    cdef cnp.ndarray as_actions(self, value, Py_ssize_t batch_size):
        """Discrete actions."""
        cdef cnp.ndarray array = as_dtype("actions", value, INT64)
        check_dims("actions", array, 1, [batch_size])
        cdef Py_ssize_t i, num_actions = self.network.num_actions
        for i in range(batch_size):
            if not 0 <= (<const int64_t*>cnp.PyArray_DATA(array))[i] < num_actions:
                wrong = (array < 0) | (array >= num_actions)
                refuse_values("actions", array, wrong, f"integers in [0, {num_actions - 1}]")
        return array

    cdef cnp.ndarray as_column(self, str name, value, Py_ssize_t batch_size):
        """One float32 for each sample."""
        cdef cnp.ndarray array = as_floats(name, value, FLOAT32)
        check_dims(name, array, 1, [batch_size])
        return array
