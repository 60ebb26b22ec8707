cimport numpy as cnp
from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from fastrl._core.buffers.frames cimport FramePool
from fastrl._core.buffers.layout cimport Layout
from fastrl._core.buffers.resets cimport ResetSteps
from fastrl._core.buffers.ring cimport Ring
from fastrl._core.buffers.samplers cimport Sampler

# After the leaves of obs, next_obs and the action, a step's values and a stored row both go on with these,
# and then the extra fields.
cdef enum:
    REWARD, TERMINATED, TRUNCATED
    DISCOUNT = 2  # a row has it in place of TRUNCATED
    STANDARD = 3

cdef enum:
    EVERY_ENV = -1  # in place of an environment's number: a call of the buffer's own

cdef extern from *:
    # For `episode_ends`: the step that ended the episode was not stored.
    const int64_t NO_ROW "((int64_t)1 << 62)"


cdef class TransitionWriter:
    cdef readonly Ring ring
    cdef public Sampler sampler
    cdef readonly cnp.ndarray episode_steps, episode_keys, episode_frames, episode_ends
    cdef cnp.ndarray next_columns
    cdef FramePool frames
    cdef Layout inputs
    cdef Py_ssize_t leaves, stored_leaves, reward_at, stored_reward_at, rewards, extras
    cdef Py_ssize_t num_envs, n_step, stack, recent
    cdef readonly Py_ssize_t frames_given
    cdef bint linked  # whether a row depends on the earlier steps of its episode
    cdef bint plain  # whether `add` takes six arrays and nothing else
    cdef bint marks_episodes
    cdef double gamma
    cdef ResetSteps reset_steps
    cdef object flatten_obs, flatten_action

    # `arrays` has a pointer for each field of `inputs`, to checked values. `add_step` takes the entry of an
    # environment among those of every environment, and `add_entry` takes any entry.
    cdef void add_step(self, char** arrays, Py_ssize_t env) noexcept nogil
    cdef void add_entry(self, char** arrays, Py_ssize_t index, Py_ssize_t env) noexcept nogil
    cdef void end_episode(self, Py_ssize_t env) noexcept nogil

    cdef Py_ssize_t envs_in(self, Py_ssize_t env) except -2
    cdef int wait_to_add(self, Py_ssize_t frames) except -1
    cdef int add_quickly(self, PyObject** values) except -1
    cdef int add(self, PyObject** values, valid, priority, Py_ssize_t env) except -1
    cdef int check_stack(self, char** arrays, Py_ssize_t index, str name) except -1
    cdef void add_entries(self, char** arrays, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t first_env,
                          Py_ssize_t envs) noexcept nogil
    cdef void set_priority(self, double priority) noexcept nogil
    cdef bint is_huge(self, char** arrays, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef bint is_idle(self, char** arrays, Py_ssize_t index) noexcept nogil
    cdef bint starts_elsewhere(self, char** arrays, Py_ssize_t index, Py_ssize_t env) noexcept nogil
    cdef bint looks_like_reset(self, char** arrays, Py_ssize_t index, Py_ssize_t env,
                               bint alone) noexcept nogil
    cdef int check_returns(self, char** arrays, Py_ssize_t index, Py_ssize_t env) except -1
    cdef char* field(self, char* row, Py_ssize_t index) noexcept nogil
    cdef char* row_of(self, int64_t key) noexcept nogil
    cdef bint shows(self, const int64_t* stack, char** arrays, Py_ssize_t index) noexcept nogil
    cdef bint leads_to(self, char* row, char** arrays, Py_ssize_t index) noexcept nogil
    cdef bint continues(self, char** arrays, Py_ssize_t index, Py_ssize_t env) noexcept nogil
    cdef bint moves_on(self, char** arrays, Py_ssize_t index) noexcept nogil
    cdef void remember_episode(self, Py_ssize_t env) noexcept nogil
    cdef void store_stack(self, int64_t* stack, char** arrays, Py_ssize_t index) noexcept nogil
    cdef void share_frames(self, char* row, char** arrays, Py_ssize_t index, Py_ssize_t env) noexcept nogil
    cdef void update_n_step(self, char* newest, Py_ssize_t env) noexcept nogil
