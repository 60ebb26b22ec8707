cdef extern from "simd/targets.h" nogil:
    ctypedef struct Targets:
        Py_ssize_t rows, actions
        double gamma
        const void* rewards
        const void* gammas
        const void* chooser
        const void* target
        const uint8_t* terminated
        const uint8_t* legal
        void* out

    void targets_run(int level, const Targets* job, bint wide)


@cython.final
cdef class QLearning(Learner):
    """DQN's choice of actions and its update. `target` is a network like `network`, on other weights."""

    cdef Network target
    cdef bint is_double, huber
    cdef float targets[CHUNK]

    cdef double epsilon, loss
    cdef int64_t* actions
    cdef const float* rewards
    cdef const float* next_obs
    cdef const uint8_t* terminated
    cdef const float* discounts
    cdef const float* weights
    cdef float* errors

    def __cinit__(self, network, adam, rng, Network target not None, *, bint double, bint huber):
        self.target, self.is_double, self.huber = target, double, huber
        own = self.network
        if (target.actions, target.state_size, target.chunk) != (own.actions, own.state_size, own.chunk):
            raise ValueError("target must have the inputs and outputs of network.")

    def act(self, obs, mask, double epsilon):
        """The best allowed action for each row, or with probability `epsilon` any allowed one."""
        obs, mask = self.take_obs(obs, 0), self.take_mask("mask", mask)
        actions = new_array(cnp.NPY_INT64, self.count)
        self.actions, self.epsilon = <int64_t*>cnp.PyArray_DATA(actions), epsilon
        self.sweep(ACT)
        return actions

    def learn(self, batch, double learning_rate):
        """One update. Returns the loss, and for a batch with `weights` each row's absolute error."""
        _obs = self.take_obs(batch.obs, 1)
        _mask = self.take_mask("next_mask", getattr(batch, "next_mask", None))
        actions, next_obs = self.choices(batch.actions), self.states("next_obs", batch.next_obs)
        rewards, discounts = self.column("rewards", batch.rewards), self.column("discounts", batch.discounts)
        terminated = as_flags("terminated", batch.terminated)
        check_dims("terminated", terminated, 1, [self.count])
        self.actions, self.next_obs = <int64_t*>cnp.PyArray_DATA(actions), floats(next_obs)
        self.rewards, self.discounts = floats(rewards), floats(discounts)
        self.terminated = <const uint8_t*>cnp.PyArray_DATA(terminated)
        weights, errors = getattr(batch, "weights", None), None
        self.weights = self.errors = NULL
        if weights is not None:
            weights, errors = self.column("weights", weights), new_array(cnp.NPY_FLOAT32, self.count)
            self.weights, self.errors = floats(weights), floats(errors)
        self.loss = 0
        self.sweep(LEARN)
        self.adam.minimize(self.loss / self.count, learning_rate)
        return self.loss / self.count, errors

    cdef void work(self, Task task, Py_ssize_t start, Py_ssize_t states) noexcept nogil:
        if task == ACT:
            self.choose(start, states)
        else:
            self.find_targets(start, states)
            self.find_gradient(start, states)

    cdef void choose(self, Py_ssize_t start, Py_ssize_t states) noexcept nogil:
        cdef Py_ssize_t state, actions = self.network.actions
        cdef bint scored = False
        cdef const uint8_t* mask
        for state in range(states):
            mask = self.mask_at(start + state)
            if self.uniform() < self.epsilon:
                self.actions[start + state] = any_allowed(self.uniform(), mask, actions)
                continue
            if not scored:
                self.network.score(self.obs + start * self.network.state_size, NULL, states, False)
                scored = True
            self.actions[start + state] = best_allowed(self.network.scores + state * actions, mask, actions)

    cdef void find_targets(self, Py_ssize_t start, Py_ssize_t states) noexcept nogil:
        cdef const float* next_obs = self.next_obs + start * self.network.state_size
        self.target.score(next_obs, NULL, states, False)
        cdef const float* chooser = self.target.scores
        if self.is_double:
            self.network.score(next_obs, NULL, states, False)
            chooser = self.network.scores
        cdef Targets job = Targets(
            states, self.network.actions, 0, self.rewards + start, self.discounts + start, chooser,
            self.target.scores, self.terminated + start, self.mask_at(start), <float*>self.targets,
        )
        targets_run(simd_level(), &job, False)

    cdef void find_gradient(self, Py_ssize_t start, Py_ssize_t states) noexcept nogil:
        cdef Py_ssize_t state, row, actions = self.network.actions
        cdef float* scores = self.network.scores
        cdef float slopes[CHUNK]
        cdef float error, slope, weight, share = 1.0 / self.count
        cdef double loss = 0
        self.network.score(self.obs + start * self.network.state_size, NULL, states, True)
        for state in range(states):
            row = start + state
            error = scores[state * actions + self.actions[row]] - self.targets[state]
            weight = 1
            if self.weights != NULL:
                weight, self.errors[row] = self.weights[row], fabsf(error)
            if self.huber:
                slope = max(<float>-1, min(<float>1, error))
                loss += weight * slope * (error - slope / 2)
            else:
                slope = 2 * error
                loss += weight * error * error
            slopes[state] = weight * slope * share
        self.loss += loss
        memset(scores, 0, 4 * states * actions)
        for state in range(states):
            scores[state * actions + self.actions[start + state]] = slopes[state]
        self.network.score_backward(NULL, states, start > 0)


cdef inline Py_ssize_t best_allowed(const float* scores, const uint8_t* mask,
                                    Py_ssize_t actions) noexcept nogil:
    cdef Py_ssize_t action, best = -1
    for action in range(actions):
        if (mask == NULL or mask[action]) and (best < 0 or scores[action] > scores[best]):
            best = action
    return max(best, 0)


cdef inline Py_ssize_t any_allowed(double uniform, const uint8_t* mask, Py_ssize_t actions) noexcept nogil:
    if mask == NULL:
        return <Py_ssize_t>(uniform * actions)
    cdef Py_ssize_t action, left = 0
    for action in range(actions):
        left += mask[action] != 0
    left = <Py_ssize_t>(uniform * left)
    for action in range(actions):
        left -= mask[action] != 0
        if left < 0:
            return action
    return 0
