"""The two inner loops of every algorithm, written against `EnvSteps`, `Learner` and `Memory`."""

import numpy as np

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.math cimport sqrt
from libc.string cimport memset

from fastrl._core.algorithms.batch cimport data, flags
from fastrl._core.algorithms.interrupts cimport check_interrupts, now
from fastrl._core.algorithms.learner cimport MAX_METRICS
from fastrl._core.algorithms.normalizer cimport Normalizer

cnp.import_array()

# A shorter call keeps the GIL: with a busy Python thread about, getting it back would take 5 ms.
cdef double BRIEF_SECONDS = 2e-4


cdef class Memory:
    """What an algorithm keeps of the steps of `envs`, and the batches that it makes of them."""

    def __init__(self, EnvSteps envs not None):
        self.envs = envs

    def scale_rewards(self, double gamma):
        """From now on, `reward_unit` is the root mean square of the returns with this discount."""
        self.gamma, self.returns = gamma, np.zeros(self.envs.num_envs)

    cdef double reward_unit(self) noexcept nogil:
        """What a memory divides rewards by before they are learnt from, to keep values near 1."""
        return sqrt(self.squares / self.count) if self.squares and self.count else 1

    cdef int begin_collecting(self) except -1:
        """Among other things, deal with `envs.just_reset`."""

    cdef bint has_room(self) noexcept nogil:
        return True

    cdef int store(self, Learner learner) except -1 nogil:
        """Keep the step that the environments have just made."""

    cdef int draw(self) except -1 nogil:
        """Fill `batch`. Of the memory's state, only `rng` may change."""

    cdef void learned(self) noexcept nogil:
        """The learner has made its gradient step on `batch`."""

    cdef void measure(self, double* metric) noexcept nogil:
        """A memory that has a metric of its own writes it here. It is the last of the algorithm's."""


@cython.final
cdef class Trainer:
    """`collect` and `update` release the GIL, unless a part that they use is written in Python.

    Both call `poll` between steps. If it raises, the environments, learner and memory are in a state from
    which the run can go on as if nothing had happened.

    Args:
        metrics: float64. Counts the gradient steps, and then sums each of their metrics.
    """

    cdef EnvSteps envs
    cdef Learner learner
    cdef Memory memory
    cdef cnp.ndarray metrics
    cdef object poll
    cdef double next_check
    cdef bint brief_collect, brief_update  # whether the last one was

    def __cinit__(self, Learner learner not None, Memory memory not None, cnp.ndarray metrics not None, poll):
        if len(metrics) > 1 + MAX_METRICS:
            raise ValueError(f"An algorithm may have {MAX_METRICS} metrics, got {len(metrics) - 1}.")
        self.envs, self.learner, self.memory = memory.envs, learner, memory
        self.metrics, self.poll = metrics, poll

    def collect(self, int64_t count):
        """Act until there are at least `count` more transitions, or the memory has no room."""
        cdef double start = now()
        cdef int64_t goal = self.envs.steps + count
        if self.envs.just_reset and self.memory.returns is not None:
            self.memory.returns[:] = 0
        self.memory.begin_collecting()
        cdef bint in_python = not self.envs.acquire() or self.learner.in_python or self.memory.in_python
        try:
            if in_python or self.brief_collect:
                self.collect_until(goal, in_python)
            else:
                with nogil:
                    self.collect_until(goal, False)
        finally:
            self.envs.release()
        self.brief_collect = now() - start < BRIEF_SECONDS

    def update(self, int64_t count, double learning_rate):
        """Make `count` gradient steps, after any that an interruption has left due."""
        cdef double start = now()
        cdef bint in_python = self.learner.in_python
        self.memory.updates_due += count
        self.memory.learning_rate = learning_rate
        if in_python or self.brief_update:
            self.make_updates(in_python)
        elif self.memory.updates_due:
            with nogil:
                self.make_updates(False)
        self.brief_update = count and now() - start < BRIEF_SECONDS

    cdef int collect_until(self, int64_t goal, bint in_python) except -1 nogil:
        while self.envs.steps < goal and self.memory.has_room():
            self.pause(in_python)
            self.memory.step.steps = self.envs.steps
            if self.learner.normalizer is not None:
                observe(self.learner.normalizer, self.envs)
            self.learner.act(self.memory.step)
            self.envs.advance()
            if self.memory.returns is not None:
                track_returns(self.memory)
            self.memory.store(self.learner)
        return 0

    cdef int make_updates(self, bint in_python) except -1 nogil:
        cdef double* sums = <double*>data(self.metrics)
        cdef double[MAX_METRICS] metrics
        cdef Py_ssize_t i
        cdef Rng before
        while self.memory.updates_due > 0:
            self.pause(in_python)
            memset(metrics, 0, sizeof(metrics))
            before = self.memory.rng[0]
            self.memory.draw()
            self.memory.batch.steps = max(0, self.envs.steps - self.envs.num_envs)
            before, self.memory.rng[0] = self.memory.rng[0], before  # an abandoned batch is drawn again
            self.learner.learn(self.memory.batch, self.memory.learning_rate, metrics)
            self.memory.rng[0] = before
            self.memory.measure(metrics + max(0, cnp.PyArray_DIM(self.metrics, 0) - 2))
            self.memory.learned()
            self.memory.updates_due -= 1
            sums[0] += 1
            for i in range(1, cnp.PyArray_DIM(self.metrics, 0)):
                sums[i] += metrics[i - 1]
        return 0

    cdef int pause(self, bint in_python) except -1 nogil:
        if not in_python:
            return check_interrupts(&self.next_check, <PyObject*>self.poll)
        with gil:
            self.poll()


cdef void observe(Normalizer normalizer, EnvSteps envs) noexcept nogil:
    """Count the observations that are acted on, which leaves out those that only await a reset."""
    cdef Py_ssize_t env
    for env in range(envs.num_envs):
        if not (envs.next_step and flags(envs.done)[env]):
            obs = <char*>data(envs.obs) + env * envs.obs_bytes
            normalizer.observe(obs, envs.obs_bytes == envs.obs_size, envs.obs_size)
    normalizer.rescale()


cdef void track_returns(Memory memory) noexcept nogil:
    cdef const float* rewards = <float*>data(memory.envs.rewards)
    cdef double* returns = <double*>data(memory.returns)
    cdef Py_ssize_t env
    for env in range(memory.envs.num_envs):
        returns[env] = memory.gamma * returns[env] + rewards[env]
        memory.squares += returns[env] * returns[env]
        memory.count += flags(memory.envs.valid)[env]
        if flags(memory.envs.done)[env]:
            returns[env] = 0
