cdef enum Task:
    ACT, VALUE, LEARN


cdef class Learner:
    """Takes a batch through a network chunk by chunk, so that memory does not grow with the batch.

    `poll`, if set, is called every few milliseconds of a long batch, and may raise to give it up. No weight
    has changed by then.
    """

    cdef public object poll
    cdef Network network
    cdef Adam adam
    cdef object bit_generator
    cdef bitgen_t* random

    # The batch under way
    cdef Py_ssize_t count
    cdef const float* obs
    cdef const uint8_t* mask

    def __cinit__(self, Network network not None, Adam adam not None, rng, *_arguments, **_options):
        if network.scorer.gradients is None or (network.valuer and network.valuer.gradients is None):
            raise ValueError("network must have gradients to be trained.")
        self.network, self.adam, self.bit_generator = network, adam, rng.bit_generator
        self.random = <bitgen_t*>PyCapsule_GetPointer(self.bit_generator.capsule, "BitGenerator")

    cdef void work(self, Task task, Py_ssize_t start, Py_ssize_t states) noexcept nogil:
        """Do a task for one chunk."""

    cdef int sweep(self, Task task) except -1:
        cdef Py_ssize_t start = 0, end, chunk = self.network.chunk, cost = self.network.work_per_state
        if self.count <= BRIEF_WORK // cost:
            self.work_through(task, 0, self.count)
            return 0
        while start < self.count:
            if start:
                PyErr_CheckSignals()
                if self.poll is not None:
                    self.poll()
            end = min(self.count, start + chunk * (1 + WORK_BETWEEN_SIGNALS // chunk // (cost + 1000)))
            with nogil:
                self.work_through(task, start, end)
            start = end
        return 0

    cdef void work_through(self, Task task, Py_ssize_t start, Py_ssize_t end) noexcept nogil:
        cdef uint64_t mode = flush_denormals() if task == LEARN else 0
        while start < end:
            self.work(task, start, min(self.network.chunk, end - start))
            start += self.network.chunk
        if task == LEARN:
            set_float_mode(mode)

    cdef inline double uniform(self) noexcept nogil:
        return self.random.next_double(self.random.state)

    cdef inline const uint8_t* mask_at(self, Py_ssize_t state) noexcept nogil:
        if self.mask == NULL:
            return NULL
        return self.mask + state * self.network.actions

    # Each of these returns an array, which the caller must hold for as long as its memory is read.

    cdef cnp.ndarray take_obs(self, value, Py_ssize_t least):
        cdef cnp.ndarray array = as_floats("obs", value, FLOAT32)
        self.count = as_int("len(obs)", len(array), least) if len(array) < least else len(array)
        self.obs = floats(self.states("obs", array))
        return array

    cdef cnp.ndarray take_mask(self, str name, value):
        self.mask = NULL
        if value is None:
            return None
        cdef cnp.ndarray array = as_flags(name, value)
        check_dims(name, array, 2, [self.count, self.network.actions])
        self.mask = <const uint8_t*>cnp.PyArray_DATA(array)
        return array

    cdef cnp.ndarray states(self, str name, value):
        cdef cnp.ndarray array = as_floats(name, value, FLOAT32)
        if len(array) != self.count or cnp.PyArray_SIZE(array) != self.count * self.network.state_size:
            raise ValueError(
                f"{name} must have {self.count} rows of {self.network.state_size} numbers, "
                f"got shape {(<object>array).shape}."
            )
        return array

    cdef cnp.ndarray column(self, str name, value):
        cdef cnp.ndarray array = as_floats(name, value, FLOAT32)
        check_dims(name, array, 1, [self.count])
        return array

    cdef cnp.ndarray choices(self, value):
        cdef cnp.ndarray array = as_dtype("actions", value, INT64)
        check_dims("actions", array, 1, [self.count])
        cdef Py_ssize_t i, actions = self.network.actions
        for i in range(self.count):
            if not 0 <= (<const int64_t*>cnp.PyArray_DATA(array))[i] < actions:
                wrong = (array < 0) | (array >= actions)
                refuse_values("actions", array, wrong, f"integers in [0, {actions - 1}]")
        return array
