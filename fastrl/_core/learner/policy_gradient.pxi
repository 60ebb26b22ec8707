cdef double LOG_ROOT_TWO_PI = 0.5 * log(2 * M_PI)


@cython.final
cdef class PolicyGradient(Learner):
    """The sampling and the update of PPO, or without `clip` those of A2C.

    The scores are logits, unless `log_std` has a Gaussian's log deviations and the array for their gradient.
    """

    cdef cnp.ndarray log_std_array, log_std_gradient_array
    cdef const float* log_std
    cdef float* log_std_gradient
    cdef float* per_action  # one state's probabilities, or the Gaussian's deviations
    cdef bint clips
    cdef float clip, value_coef, entropy_coef

    cdef double gain, value_loss, entropy
    cdef void* actions
    cdef float* log_probs
    cdef float* values  # found when acting, and wanted when learning
    cdef const float* advantages

    def __cinit__(self, network, adam, rng, log_std, *, clip, double value_coef, double entropy_coef):
        if self.network.valuer is None or self.network.dueling:
            raise ValueError("network must have a valuer, and no dueling head.")
        self.clips, self.clip = clip is not None, clip or 0
        self.value_coef, self.entropy_coef = value_coef, entropy_coef
        self.per_action = self.network.reserve(self.network.actions)
        if log_std is not None:
            self.log_std_array, self.log_std_gradient_array = [
                as_out("log_std", array, (self.network.actions,), FLOAT32) for array in log_std
            ]
            self.log_std = floats(self.log_std_array)
            self.log_std_gradient = floats(self.log_std_gradient_array)

    def act(self, obs, mask):
        """Sampled actions (Gaussian ones unclipped), their log-probabilities, and the rows' values."""
        obs, mask = self.take_obs(obs, 0), self.take_mask("mask", mask)
        if self.log_std == NULL:
            actions = new_array(cnp.NPY_INT64, self.count)
        else:
            actions = new_array(cnp.NPY_FLOAT32, self.count, self.network.actions)
        log_probs, values = new_array(cnp.NPY_FLOAT32, self.count), new_array(cnp.NPY_FLOAT32, self.count)
        self.actions = cnp.PyArray_DATA(actions)
        self.log_probs, self.values = floats(log_probs), floats(values)
        self.sweep(ACT)
        if not (all_finite(self.log_probs, self.count) and all_finite(self.values, self.count)):
            raise diverged("the network's output")
        return actions, log_probs, values

    def state_values(self, obs):
        obs = self.take_obs(obs, 0)
        values = new_array(cnp.NPY_FLOAT32, self.count)
        self.values = floats(values)
        self.sweep(VALUE)
        if not all_finite(self.values, self.count):
            raise diverged("a state's value")
        return values

    def learn(self, batch, double learning_rate):
        """One update. Returns the policy's loss, the value's loss and the entropy."""
        _obs, _mask = self.take_obs(batch.obs, 1), self.take_mask("mask", getattr(batch, "mask", None))
        if self.log_std == NULL:
            actions = self.choices(batch.actions)
        else:
            actions = as_floats("actions", batch.actions, FLOAT32)
            check_dims("actions", actions, 2, [self.count, self.network.actions])
        log_probs, returns = self.column("log_probs", batch.log_probs), self.column("returns", batch.returns)
        advantages = self.column("advantages", batch.advantages)
        self.actions, self.log_probs = cnp.PyArray_DATA(actions), floats(log_probs)
        self.values, self.advantages = floats(returns), floats(advantages)
        self.gain = self.value_loss = self.entropy = 0
        self.sweep(LEARN)
        cdef double share = 1.0 / self.count, gain = share * self.gain
        cdef double value_loss = share * self.value_loss, entropy = share * self.entropy
        self.adam.minimize(self.value_coef * value_loss - gain - self.entropy_coef * entropy, learning_rate)
        return -gain, value_loss, entropy

    cdef void work(self, Task task, Py_ssize_t start, Py_ssize_t states) noexcept nogil:
        cdef const float* obs = self.obs + start * self.network.state_size
        if task != VALUE:
            self.network.score(obs, self.mask_at(start), states, task == LEARN)
        if task == ACT and self.log_std == NULL:
            self.sample_categorical(start, states)
        elif task == ACT:
            self.sample_gaussian(start, states)
        elif task == LEARN:
            if self.log_std == NULL:
                self.categorical_gradient(start, states)
            else:
                self.gaussian_gradient(start, states)
            self.network.score_backward(self.mask_at(start), states, start > 0)

        self.network.value(obs, states, task == LEARN)
        if task == LEARN:
            self.value_gradient(start, states)
            self.network.value_backward(states, start > 0)
        else:
            memcpy(self.values + start, self.network.values, 4 * states)

    cdef void sample_categorical(self, Py_ssize_t start, Py_ssize_t states) noexcept nogil:
        cdef Py_ssize_t state, action, chosen, actions = self.network.actions
        cdef float* scores
        cdef double left
        for state in range(states):
            scores = self.network.scores + state * actions
            log_softmax(scores, actions, self.per_action)
            left, chosen = self.uniform(), 0
            for action in range(actions):
                if self.per_action[action] > 0 and left >= 0:
                    chosen = action
                    left -= self.per_action[action]
            (<int64_t*>self.actions)[start + state], self.log_probs[start + state] = chosen, scores[chosen]

    cdef void sample_gaussian(self, Py_ssize_t start, Py_ssize_t states) noexcept nogil:
        cdef Py_ssize_t state, i, size = self.network.actions
        cdef float* actions = <float*>self.actions + start * size
        cdef double noise, log_prob, log_normalizer = self.find_deviations()
        for state in range(states):
            log_prob = -log_normalizer
            for i in range(size):
                noise = sqrt(-2 * log(1 - self.uniform()))  # Box and Muller, 1958
                noise *= cos(2 * M_PI * self.uniform())
                actions[state * size + i] = self.network.scores[state * size + i] + noise * self.per_action[i]
                log_prob -= noise * noise / 2
            self.log_probs[start + state] = log_prob + 0 * total(actions + state * size, size)  # or NaN

    cdef double find_deviations(self) noexcept nogil:
        """Returns the log of the density's divisor."""
        cdef Py_ssize_t i
        cdef double log_normalizer = 0
        for i in range(self.network.actions):
            self.per_action[i] = expf(self.log_std[i])
            log_normalizer += self.log_std[i] + LOG_ROOT_TWO_PI
        return log_normalizer

    cdef inline float surrogate(self, Py_ssize_t row, float log_prob) noexcept nogil:
        """Adds a row's gain to the total, and returns the derivative of that by `log_prob`."""
        cdef float advantage = self.advantages[row]
        if not self.clips:
            self.gain += advantage * log_prob
            return advantage
        cdef float ratio = expf(log_prob - self.log_probs[row])
        cdef float plain = advantage * ratio
        cdef float clipped = advantage * max(1 - self.clip, min(1 + self.clip, ratio))
        self.gain += clipped if plain > clipped else plain
        return 0 if plain > clipped else plain

    cdef void categorical_gradient(self, Py_ssize_t start, Py_ssize_t states) noexcept nogil:
        cdef Py_ssize_t state, action, chosen, actions = self.network.actions
        cdef float* scores
        cdef float* probs = self.per_action
        cdef float entropy, slope, share = 1.0 / self.count, bonus = self.entropy_coef * share
        for state in range(states):
            scores, chosen = self.network.scores + state * actions, (<int64_t*>self.actions)[start + state]
            entropy = log_softmax(scores, actions, probs)
            self.entropy += entropy
            slope = share * self.surrogate(start + state, scores[chosen])
            for action in range(actions):
                scores[action] = probs[action] * (slope + bonus * (scores[action] + entropy))
            scores[chosen] -= slope

    cdef void gaussian_gradient(self, Py_ssize_t start, Py_ssize_t states) noexcept nogil:
        cdef Py_ssize_t state, i, size = self.network.actions
        cdef const float* actions = <float*>self.actions + start * size
        cdef float* noise
        cdef float slope, share = 1.0 / self.count
        cdef double log_prob, log_normalizer = self.find_deviations()
        self.entropy += states * (log_normalizer + 0.5 * size)
        if start == 0:
            for i in range(size):
                self.log_std_gradient[i] = -self.entropy_coef
        for state in range(states):
            noise, log_prob = self.network.scores + state * size, -log_normalizer
            for i in range(size):
                noise[i] = (actions[state * size + i] - noise[i]) / self.per_action[i]
                log_prob -= noise[i] * noise[i] / 2
            slope = -share * self.surrogate(start + state, log_prob)
            for i in range(size):
                self.log_std_gradient[i] += slope * (noise[i] * noise[i] - 1)
                noise[i] *= slope / self.per_action[i]

    cdef void value_gradient(self, Py_ssize_t start, Py_ssize_t states) noexcept nogil:
        cdef Py_ssize_t state
        cdef float error, scale = 2 * self.value_coef / self.count
        for state in range(states):
            error = self.network.values[state] - self.values[start + state]
            self.value_loss += error * error
            self.network.values[state] = scale * error


cdef inline float log_softmax(float* scores, Py_ssize_t actions, float* probs) noexcept nogil:
    """Turns `scores` into log-probabilities, fills `probs`, and returns the entropy."""
    cdef Py_ssize_t action
    cdef float highest = scores[0], below, mass = 0, mean = 0
    for action in range(1, actions):
        highest = max(highest, scores[action])
    for action in range(actions):
        scores[action] = below = scores[action] - highest
        probs[action] = 0 if below < -80 else expf(below)
        mass += probs[action]
        mean += probs[action] * below
    cdef float log_mass = logf(mass), share = 1 / mass
    for action in range(actions):
        scores[action] -= log_mass
        probs[action] *= share
    return log_mass - mean * share


cdef inline bint all_finite(const float* x, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        if not isfinite(x[i]):
            return False
    return True
