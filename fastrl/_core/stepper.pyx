"""Steps a batch of compiled environments: action checks, time limits and automatic resets."""

import numpy as np

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int64_t, uint8_t
from numpy.random cimport bitgen_t

from fastrl._core.checks cimport as_dtype, check_dims, is_ready

cnp.import_array()

cdef enum:
    CHUNK = 256  # environments between looks at Ctrl-C


cdef struct Results:
    char* obs
    char* final_obs
    double* rewards
    uint8_t* terminated
    uint8_t* truncated


cdef int reraise() except -1:
    return -1


cdef inline cnp.ndarray empty_like(cnp.ndarray model):
    return cnp.PyArray_EMPTY(cnp.PyArray_NDIM(model), cnp.PyArray_DIMS(model), cnp.PyArray_TYPE(model), 0)


cdef class Stepper:
    """Runs three C functions (see stepper.pxd), given by address, over arrays that the caller owns.

    `obs_like` and `actions_like` give the shape and dtype of a batch. `bounds` holds the lowest and the
    highest value of each element of an int64 action, and is None for real ones.
    """

    cdef Reset reset_one
    cdef Step step_one
    cdef Observe observe_one
    cdef double[:, ::1] states
    cdef int64_t[::1] elapsed
    cdef uint8_t[::1] over
    cdef size_t[::1] rngs
    cdef const int64_t[:, ::1] bounds
    cdef list bit_generators
    cdef cnp.ndarray obs_like, actions_like
    cdef cnp.npy_intp count, obs_bytes, action_bytes
    cdef int64_t limit
    cdef bint bounded, same_step, in_use
    cdef public bint started

    def __init__(self, functions, states, elapsed, over, obs_like, actions_like, bounds, limit, same_step):
        self.reset_one = <Reset><size_t>functions[0]
        self.step_one = <Step><size_t>functions[1]
        self.observe_one = <Observe><size_t>functions[2]
        self.states, self.elapsed, self.over = states, elapsed, over.view(np.uint8)
        self.count = len(states)
        self.rngs = np.zeros(self.count, np.uintp)
        self.bit_generators = [None] * self.count
        self.obs_like, self.actions_like = obs_like, actions_like
        self.obs_bytes, self.action_bytes = obs_like.nbytes // self.count, actions_like.nbytes // self.count
        self.bounds, self.bounded = bounds, bounds is not None
        self.limit, self.same_step = limit, same_step

    def draw_from(self, Py_ssize_t index, generator):
        """Give an environment its generator. Each needs one before its first reset."""
        self.check_unused()
        bits = generator.bit_generator
        self.rngs[index] = <size_t>PyCapsule_GetPointer(bits.capsule, "BitGenerator")
        self.bit_generators[index] = bits

    def reset(self, const cnp.npy_intp[::1] indices):
        cdef Py_ssize_t position, index
        self.check_unused()
        for position in range(indices.shape[0]):
            index = indices[position]
            self.over[index] = False
            if self.restart(index) == FAILED:
                self.fail(index)
            PyErr_CheckSignals()

    def observe(self):
        cdef Py_ssize_t index
        cdef cnp.ndarray obs = empty_like(self.obs_like)
        for index in range(self.count):
            if self.show(index, cnp.PyArray_BYTES(obs)) == FAILED:
                self.fail(index)
        return obs

    def step(self, actions):
        """Gymnasium's five results. The caller checks `started`."""
        cdef cnp.ndarray checked = self.as_actions(actions)
        cdef cnp.ndarray obs = empty_like(self.obs_like)
        cdef cnp.ndarray final_obs = empty_like(self.obs_like) if self.same_step else obs
        cdef cnp.ndarray rewards = cnp.PyArray_EMPTY(1, &self.count, cnp.NPY_FLOAT64, 0)
        cdef cnp.ndarray terminated = cnp.PyArray_EMPTY(1, &self.count, cnp.NPY_BOOL, 0)
        cdef cnp.ndarray truncated = cnp.PyArray_EMPTY(1, &self.count, cnp.NPY_BOOL, 0)
        cdef Results results = Results(
            cnp.PyArray_BYTES(obs),
            cnp.PyArray_BYTES(final_obs),
            <double*>cnp.PyArray_DATA(rewards),
            <uint8_t*>cnp.PyArray_DATA(terminated),
            <uint8_t*>cnp.PyArray_DATA(truncated),
        )
        cdef const char* action_data = cnp.PyArray_BYTES(checked)
        cdef Py_ssize_t index = 0, stop
        self.check_unused()
        self.in_use = True
        try:
            while index < self.count:
                if index:
                    PyErr_CheckSignals()
                stop = min(index + CHUNK, self.count)
                with nogil:
                    while index < stop and self.advance(index, action_data, &results) != FAILED:
                        index += 1
                if index < stop:
                    self.fail(index)
        finally:
            self.in_use, self.started = False, index == self.count
        return obs, rewards, terminated, truncated, self.endings(final_obs) if self.same_step else {}

    cdef inline int restart(self, Py_ssize_t index) noexcept nogil:
        self.elapsed[index] = 0
        return self.reset_one(&self.states[index, 0], <bitgen_t*>self.rngs[index])

    cdef inline int show(self, Py_ssize_t index, char* batch) noexcept nogil:
        return self.observe_one(&self.states[index, 0], batch + index * self.obs_bytes)

    cdef inline int advance(self, Py_ssize_t index, const char* actions, Results* results) noexcept nogil:
        cdef int status
        if self.over[index] and not self.same_step:
            status = self.restart(index)
            results.rewards[index] = 0
        else:
            status = self.step_one(
                &self.states[index, 0],
                actions + index * self.action_bytes,
                <bitgen_t*>self.rngs[index],
                &results.rewards[index],
            )
            self.elapsed[index] += 1
        if status == FAILED:
            return FAILED
        results.terminated[index] = status == TERMINATED
        results.truncated[index] = self.elapsed[index] >= self.limit
        self.over[index] = results.terminated[index] | results.truncated[index]
        if self.same_step and self.over[index]:
            if self.show(index, results.final_obs) == FAILED or self.restart(index) == FAILED:
                return FAILED
        return self.show(index, results.obs)

    cdef dict endings(self, cnp.ndarray final_obs):
        """The infos of a same-step reset."""
        cdef Py_ssize_t index
        cdef cnp.ndarray ended = None, rows = None
        for index in range(self.count):
            if self.over[index]:
                if rows is None:
                    rows, ended = np.empty(self.count, object), np.zeros(self.count, np.bool_)
                rows[index], ended[index] = final_obs[index].copy(), True
        if rows is None:
            return {}
        return {"final_obs": rows, "_final_obs": ended, "final_info": {}, "_final_info": ended.copy()}

    cdef cnp.ndarray as_actions(self, value):
        cdef cnp.ndarray like = self.actions_like, actions
        cdef Py_ssize_t index, element
        if is_ready(value, cnp.PyArray_TYPE(like)):
            actions = <cnp.ndarray>value
        else:
            actions = as_dtype("actions", value, like.dtype)
        check_dims("actions", actions, cnp.PyArray_NDIM(like), cnp.PyArray_DIMS(like))
        if not cnp.PyArray_ISWRITEABLE(actions):  # a user's step may clip its action in place
            actions = actions.copy()
        if not self.bounded:
            return actions
        cdef const int64_t* values = <int64_t*>cnp.PyArray_DATA(actions)
        cdef Py_ssize_t width = self.bounds.shape[1]
        cdef int64_t low, high
        for element in range(width):
            low, high = self.bounds[0, element], self.bounds[1, element]
            for index in range(self.count):
                if not low <= values[index * width + element] <= high:
                    raise ValueError(
                        f"actions must be in [{low}, {high}], got {values[index * width + element]} "
                        f"for environment {index}."
                    )
        return actions

    cdef int check_unused(self) except -1:
        if self.in_use:
            raise RuntimeError("Another thread is stepping these environments.")
        return 0

    cdef int fail(self, Py_ssize_t index) except -1:
        self.started = False
        try:
            reraise()
        except Exception as error:
            raise RuntimeError(f"Environment {index} raised {type(error).__name__}: {error}") from error
        return 0
