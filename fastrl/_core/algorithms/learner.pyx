"""The interface between the loops and a network, with a base for each way to implement it."""

from types import SimpleNamespace

from fastrl._core.algorithms.errors import diverged

cimport cython
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport isfinite
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memset

from fastrl._core.algorithms.interrupts cimport check_interrupts
from fastrl._core.nn.denormals cimport flush_denormals, set_float_mode


cdef class Learner:
    """One thread at a time may use a learner. A call that raises has changed no weight."""

    cdef int act(self, Batch batch) except -1 nogil:
        """From `obs` and `mask` to `actions`, and to `log_probs` if the batch has them."""

    cdef int predict_values(self, Batch batch) except -1 nogil:
        """From `obs` to `values`."""

    cdef int learn(self, Batch batch, double learning_rate, double* metrics) except -1 nogil:
        """One gradient step, which writes the algorithm's metrics over zeros."""

    def call(self, str method, Batch batch not None, double learning_rate=0):
        """One of the three from Python. Returns the metrics."""
        cdef double[MAX_METRICS] metrics
        memset(metrics, 0, sizeof(metrics))
        if method == "learn":
            self.learn(batch, learning_rate, metrics)
        else:
            self.act(batch) if method == "act" else self.predict_values(batch)
        return metrics


@cython.final
cdef class PythonLearner(Learner):
    """Takes the GIL to call `learner`, which gets copies of a batch's arrays and so may keep them.

    Its `act(obs, mask, steps)` returns the actions, log-probabilities and values, or the first of those in a
    tuple. `values(obs)` returns values. `learn(batch, learning_rate)` returns the metrics, and fills
    `batch.td_errors` if there are any. Observations reach it normalised, if there is a `normalizer`.
    """

    cdef object learner

    def __cinit__(self, learner, normalizer=None):
        self.learner, self.in_python, self.values_when_acting = learner, True, True
        self.normalizer = normalizer

    cdef observations(self, obs):
        return obs.copy() if self.normalizer is None else self.normalizer(obs)

    cdef int act(self, Batch batch) except -1 with gil:
        arrays = batch.arrays
        mask = None if batch.mask == NULL else arrays["mask"].copy()
        results = self.learner.act(self.observations(arrays["obs"]), mask, batch.steps)
        for name, result in zip(("actions", "log_probs", "values"), results):
            arrays[name][...] = result

    cdef int predict_values(self, Batch batch) except -1 with gil:
        obs = self.observations(batch.arrays["obs"][:batch.size])
        batch.arrays["values"][:batch.size] = self.learner.values(obs)

    cdef int learn(self, Batch batch, double learning_rate, double* metrics) except -1 with gil:
        cdef Py_ssize_t i
        fields = {name: array[:batch.size] for name, array in batch.arrays.items()}
        for name, array in fields.items():
            fields[name] = self.observations(array) if name in ("obs", "next_obs") else array.copy()
        values = self.learner.learn(SimpleNamespace(**fields, steps=batch.steps), learning_rate)
        for i, value in enumerate(values[:MAX_METRICS]):
            metrics[i] = value
        if batch.td_errors != NULL:
            batch.arrays["td_errors"][:batch.size] = fields["td_errors"]


cdef class NativeLearner(Learner):
    """Takes a batch through a network chunk by chunk, so that memory does not grow with the batch size.

    `poll`, if set, is called now and then while learning from a long batch, and may raise to abandon it.
    """

    def __cinit__(self, Network network not None, Adam adam not None, rng, *_arguments, **_options):
        value_net = network.value_net
        if network.action_net.gradients is None or (value_net is not None and value_net.gradients is None):
            raise ValueError("network must have gradients to be trained.")
        self.network, self.adam, self.bit_generator = network, adam, rng.bit_generator
        self.rng = <bitgen_t*>PyCapsule_GetPointer(self.bit_generator.capsule, "BitGenerator")
        self.widened = network.reserve(network.chunk * network.obs_size)

    cdef const float* inputs(self, Batch batch, const char* obs, Py_ssize_t start,
                             Py_ssize_t size) noexcept nogil:
        """A chunk of the batch's `obs` or `next_obs` as the network reads it, until the next call."""
        cdef Py_ssize_t i, width = self.network.obs_size
        if self.normalizer is not None:
            obs += start * width * (1 if batch.byte_obs else 4)
            self.normalizer.apply(obs, batch.byte_obs, size * width, self.widened)
            return self.widened
        if not batch.byte_obs:
            return <const float*>obs + start * width
        cdef const uint8_t* given = <const uint8_t*>obs + start * width
        cdef float* widened = self.widened
        for i in range(size * width):
            widened[i] = given[i]
        return widened

    cdef int run(self, Pass method, Batch batch, double* sums) except -1 nogil:
        """Calls `method` on each chunk. A pass with `sums` is a loss, and runs with denormals flushed.

        Only a loss is abandoned for `poll`: acting could not give back the random numbers that it has drawn.
        """
        cdef Py_ssize_t start = 0, chunk = self.network.chunk
        cdef PyObject* poll = <PyObject*>self.poll if sums else <PyObject*>None
        cdef uint64_t mode = 0
        if sums:
            self.network.action_net.hold_weights(False)
        while start < batch.size:
            if start:
                check_interrupts(&self.next_check, poll)
            if sums:
                mode = flush_denormals()
            method(self, batch, start, min(chunk, batch.size - start), sums)
            if sums:
                set_float_mode(mode)
            start += chunk
        return 0

    cdef int check_actions(self, Batch batch) except -1 nogil:
        """Discrete actions address memory, and may have come from a file."""
        cdef Py_ssize_t i, count = self.network.num_actions
        cdef const int64_t* actions = <const int64_t*>batch.actions
        for i in range(batch.size):
            if not 0 <= actions[i] < count:
                with gil:
                    raise ValueError(f"actions must hold integers in [0, {count - 1}], got {actions[i]}.")
        return 0

    cdef int minimize(self, double loss, double learning_rate) except -1 nogil:
        """One step of Adam. If `loss` or the gradient is not finite, raises and changes nothing."""
        if not (isfinite(<float>loss) and self.adam.step(learning_rate)):
            with gil:
                raise diverged("the loss or its gradient")
        return 0
