"""Steps a batch of compiled environments: action checks, time limits and autoreset."""

import numpy as np

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.string cimport memchr, memset

from fastrl._core.checks cimport as_dtype, check_dims, is_ready
from fastrl._core.envs.dynamics cimport FAILED, TERMINATED, TRUNCATED
from fastrl._core.results cimport new_result, reserve

cnp.import_array()

cdef enum:
    CHUNK = 256  # environments between checks for Ctrl-C

cdef cnp.dtype BOOL = np.dtype(np.bool_), FLOAT64 = np.dtype(np.float64)


cdef class Stepper:
    """Python calls `step`, and compiled code `step_range`. `autoreset_mode` is Gymnasium's, by value."""

    def __init__(self, Dynamics dynamics not None, int64_t max_episode_steps, str autoreset_mode):
        self.dynamics, self.limit, self.name = dynamics, max_episode_steps, type(dynamics).__name__
        self.same_step, self.manual = autoreset_mode == "SameStep", autoreset_mode == "Disabled"
        self.elapsed, self.done = np.zeros(dynamics.num_envs, np.int64), np.zeros(dynamics.num_envs, BOOL)
        self.obs_bytes = dynamics.obs_like.nbytes // dynamics.num_envs
        self.action_bytes = dynamics.actions_like.nbytes // dynamics.num_envs
        self.reserved = dynamics.obs_like.nbytes + dynamics.num_envs * dynamics.mask_size
        reserve(self.reserved)
        self.brief = dynamics.num_envs <= getattr(dynamics, "BRIEF_ENVS", 0)
        if self.same_step:
            self.final_obs = np.empty_like(dynamics.obs_like, order="C")
            self.final_masks = np.zeros((dynamics.num_envs, dynamics.mask_size), BOOL)

    def __dealloc__(self):
        reserve(-self.reserved)

    cdef Py_ssize_t step_range(
        self, Py_ssize_t start, Py_ssize_t stop, const char* actions, StepOut out
    ) noexcept nogil:
        """Step environments [start, stop). Returns `stop`, or the index of the one that FAILED.

        The caller checks `ready` and the actions, and sets `in_use`. Each environment is observed straight
        after its step, since a batch of observations can push the states out of the cache.
        """
        cdef int64_t* elapsed = <int64_t*>cnp.PyArray_DATA(self.elapsed)
        cdef uint8_t* done = <uint8_t*>cnp.PyArray_DATA(self.done)
        cdef Py_ssize_t i, obs_bytes = self.obs_bytes, mask_size = self.dynamics.mask_size
        cdef Py_ssize_t action_bytes = self.action_bytes
        cdef int64_t limit = self.limit
        cdef bint terminated, truncated, same_step = self.same_step
        cdef int status
        for i in range(start, stop):
            if done[i] and not same_step:
                elapsed[i], out.rewards[i] = 0, 0
                status = self.dynamics.reset_env(i, NULL)
            else:
                elapsed[i] += 1
                status = self.dynamics.step_env(i, actions + i * action_bytes, out.rewards + i)
            if status == FAILED:
                return i
            terminated, truncated = status & TERMINATED, status & TRUNCATED != 0 or elapsed[i] >= limit
            out.terminated[i], out.truncated[i], done[i] = terminated, truncated, terminated | truncated
            if same_step and terminated | truncated:
                elapsed[i] = 0
                status = self.dynamics.observe_env(
                    i, out.final_obs + i * obs_bytes, out.final_masks + i * mask_size
                )
                if status == FAILED or self.dynamics.reset_env(i, NULL) == FAILED:
                    return i
            if self.dynamics.observe_env(i, out.obs + i * obs_bytes, out.masks + i * mask_size) == FAILED:
                return i
        return stop

    cdef int fail(self, Py_ssize_t i) except -1:
        """Raise the exception that environment i has set."""
        self.started = False
        try:
            reraise()
        except Exception as error:
            reason = f"{type(error).__name__}: {error}"
            raise RuntimeError(f"{self.name}: Environment {i} raised {reason}") from error

    @property
    def ready(self):
        """Whether a step may follow: all have been reset, and without autoreset no episode is over."""
        return self.started and not (self.manual and any_done(self))

    def reset(self, seeds, cnp.ndarray options=None):
        """Seed and reset the environments whose indices are the keys of `seeds`; the first time, all."""
        cdef Py_ssize_t i
        acquire(self.dynamics)
        self.started = False
        try:
            for i, seed in seeds.items():
                self.dynamics.seed(i, seed)
                (<int64_t*>data(self.elapsed))[i] = data(self.done)[i] = 0
                if self.dynamics.reset_env(i, <double*>data(options)) == FAILED:
                    self.fail(i)
                PyErr_CheckSignals()
        finally:
            self.dynamics.in_use = False
        self.started = True

    def seed(self, Py_ssize_t i, seed):
        """Seed environment i, without a reset."""
        check_index(self.dynamics, i)
        acquire(self.dynamics)
        try:
            self.dynamics.seed(i, seed)
        finally:
            self.dynamics.in_use = False

    def mask(self, Py_ssize_t i):
        """The action mask of environment i. The caller checks `started`."""
        check_index(self.dynamics, i)
        cdef cnp.ndarray obs = np.empty(self.obs_bytes, np.uint8)
        cdef cnp.ndarray mask = np.empty(self.dynamics.mask_size, BOOL)
        if self.dynamics.observe_env(i, data(obs), data(mask)) == FAILED:
            self.fail(i)
        return mask

    def observe(self):
        """The observations and infos, as Gymnasium's `reset` returns them."""
        cdef cnp.ndarray obs = new_obs(self.dynamics), masks = new_masks(self.dynamics)
        cdef Py_ssize_t i, mask_size = self.dynamics.mask_size
        for i in range(self.dynamics.num_envs):
            if self.dynamics.observe_env(i, data(obs) + i * self.obs_bytes, data(masks) + i * mask_size) < 0:
                self.fail(i)
        return obs, with_masks({}, masks)

    def step(self, actions):
        """Gymnasium's five results. The caller checks `ready`."""
        cdef cnp.npy_intp i = 0, stop, num_envs = self.dynamics.num_envs
        cdef cnp.ndarray checked = as_actions(self.dynamics, actions)
        cdef cnp.ndarray obs = new_obs(self.dynamics), masks = new_masks(self.dynamics)
        cdef cnp.ndarray rewards = new_result(FLOAT64, 1, &num_envs)
        cdef cnp.ndarray terminated = new_result(BOOL, 1, &num_envs)
        cdef cnp.ndarray truncated = new_result(BOOL, 1, &num_envs)
        cdef const char* action_data = <char*>data(checked)
        cdef StepOut out = StepOut(
            <char*>data(obs),
            data(masks),
            <double*>data(rewards),
            data(terminated),
            data(truncated),
            <char*>data(self.final_obs),
            data(self.final_masks),
        )
        acquire(self.dynamics)
        try:
            while i < num_envs:
                if i:
                    PyErr_CheckSignals()
                stop = min(i + CHUNK, num_envs)
                if self.brief:
                    i = self.step_range(i, stop, action_data, out)
                else:
                    with nogil:
                        i = self.step_range(i, stop, action_data, out)
                if i < stop:
                    self.fail(i)
            info = final_info(self) if self.same_step and any_done(self) else {}
        finally:
            self.dynamics.in_use, self.started = False, i == num_envs
        return obs, rewards, terminated, truncated, with_masks(info, masks)


cdef inline uint8_t* data(cnp.ndarray array) noexcept:
    return NULL if array is None else <uint8_t*>cnp.PyArray_DATA(array)


cdef inline bint any_done(Stepper stepper) noexcept:
    return memchr(data(stepper.done), True, stepper.dynamics.num_envs) != NULL


cdef inline cnp.ndarray new_obs(Dynamics dynamics):
    cdef cnp.ndarray like = dynamics.obs_like
    return new_result(like.descr, cnp.PyArray_NDIM(like), cnp.PyArray_DIMS(like))


cdef inline cnp.ndarray new_masks(Dynamics dynamics):
    cdef cnp.npy_intp[2] dims = [dynamics.num_envs, dynamics.mask_size]
    return new_result(BOOL, 2, dims) if dynamics.mask_size else None


cdef inline dict with_masks(dict info, cnp.ndarray masks):
    if masks is not None:
        present = new_result(BOOL, 1, cnp.PyArray_DIMS(masks))
        memset(data(present), True, cnp.PyArray_DIM(masks, 0))
        info["action_mask"], info["_action_mask"] = masks, present
    return info


cdef dict final_info(Stepper stepper):
    """The infos of a same-step autoreset."""
    cdef Py_ssize_t i
    done, obs, info = stepper.done, np.empty(stepper.dynamics.num_envs, object), {}
    for i in range(stepper.dynamics.num_envs):
        if data(done)[i]:
            obs[i] = stepper.final_obs[i].copy()
    if stepper.dynamics.mask_size:
        info = {"action_mask": stepper.final_masks & done[:, None], "_action_mask": done.copy()}
    return {"final_obs": obs, "_final_obs": done.copy(), "final_info": info, "_final_info": done.copy()}


cdef cnp.ndarray as_actions(Dynamics dynamics, value):
    cdef cnp.ndarray like = dynamics.actions_like, actions
    if is_ready(value, cnp.PyArray_TYPE(like)):
        actions = <cnp.ndarray>value
    else:
        actions = as_dtype("actions", value, like.dtype)
    check_dims("actions", actions, cnp.PyArray_NDIM(like), cnp.PyArray_DIMS(like))
    if not cnp.PyArray_ISWRITEABLE(actions):  # a user's step may clip its action in place
        actions = actions.copy()
    if dynamics.action_bounds is None:
        return actions
    cdef const int64_t* values = <int64_t*>data(actions)
    cdef const int64_t* bounds = <int64_t*>data(dynamics.action_bounds)
    cdef Py_ssize_t i, element, width = cnp.PyArray_DIM(dynamics.action_bounds, 1)
    cdef int64_t low, high
    for element in range(width):
        low, high = bounds[element], bounds[width + element]
        for i in range(dynamics.num_envs):
            if not low <= values[i * width + element] <= high:
                raise ValueError(
                    f"actions must be in [{low}, {high}], got {values[i * width + element]} "
                    f"for environment {i}."
                )
    return actions


cdef int check_index(Dynamics dynamics, Py_ssize_t i) except -1:
    if not 0 <= i < dynamics.num_envs:
        raise IndexError(f"There is no environment {i}.")


cdef int acquire(Dynamics dynamics) except -1:
    if dynamics.in_use:
        raise RuntimeError("Another thread is stepping these environments.")
    dynamics.in_use = True


cdef int reraise() except -1:
    return -1
