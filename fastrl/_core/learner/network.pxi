cdef enum:
    CANDIDATE_CHUNK = 256  # candidates that go through a stack together, unless one state has more

cdef float FORBIDDEN = -1e30  # the score of an action that a mask rules out


@cython.final
cdef class Network:
    """Scores for `actions` actions, and with a second perceptron the state's value, for a chunk of states.

    Args:
        candidates: A state is a row of features for each action. `scorer` scores each row, and `valuer` reads
            the rows' mean and maximum.
        dueling: A score is the state's value plus the action's centred advantage. Without candidates, that
            value is the scorer's last output.

    A pass leaves its result in `scores`, (states, actions), or in `values`. The loss overwrites these with
    its gradient, for the backward pass to read.
    """

    cdef Perceptron scorer, valuer
    cdef bint candidates, dueling
    cdef Py_ssize_t actions, state_size, chunk, work_per_state
    cdef list owned
    cdef float* scores
    cdef float* values
    cdef float* outputs  # the scorer's, where they are not the scores
    cdef float* allowed_rows
    cdef float* summaries
    cdef float* scorer_scratch
    cdef float* valuer_scratch

    def __cinit__(self, Perceptron scorer not None, Perceptron valuer, actions, *, bint candidates,
                  bint dueling):
        self.scorer, self.valuer, self.candidates, self.dueling = scorer, valuer, candidates, dueling
        self.actions = as_int("actions", actions, 1, 1 << 30)
        cdef Py_ssize_t rows = self.actions if candidates else 1, features = scorer.inputs
        if scorer.outputs != (1 if candidates else self.actions + dueling):
            raise ValueError(f"scorer must fit {actions} actions, got {scorer.outputs} outputs.")
        if valuer is None:
            if candidates and dueling:
                raise ValueError("A dueling network of candidates needs a valuer, got None.")
        elif (valuer.inputs, valuer.outputs) != (features * (1 + candidates), 1):
            raise ValueError(f"valuer must give 1 output for {features * (1 + candidates)} inputs.")
        self.state_size = rows * features
        self.chunk = max(1, min(CHUNK, CANDIDATE_CHUNK // rows))
        self.work_per_state = rows * scorer.parameters + (0 if valuer is None else valuer.parameters)
        self.owned = []
        self.scores, self.values = self.reserve(self.chunk * self.actions), self.reserve(self.chunk)
        self.outputs = self.reserve(self.chunk * (self.actions + 1))
        # The two take turns in the same memory, which spares the cache, unless one pass needs both.
        cdef Py_ssize_t for_scorer = scratch_floats(&scorer.stack, self.chunk * rows)
        cdef Py_ssize_t for_valuer = 0 if valuer is None else scratch_floats(&valuer.stack, self.chunk)
        self.scorer_scratch = self.reserve(for_scorer if dueling else max(for_scorer, for_valuer))
        self.valuer_scratch = self.reserve(for_valuer) if dueling else self.scorer_scratch
        if candidates:
            self.allowed_rows = self.reserve(self.chunk * self.state_size)
            self.summaries = self.reserve(self.chunk * 2 * features)

    cdef float* reserve(self, Py_ssize_t count) except NULL:
        array = aligned_zeros(count)
        self.owned.append(array)
        return floats(array)

    cdef void score(self, const float* obs, const uint8_t* mask, Py_ssize_t states, bint keep) noexcept nogil:
        """`mask` may be NULL, and must be for a dueling network. `keep` prepares a backward pass."""
        cdef Py_ssize_t i, rows = 0, size = states * self.actions, features = self.scorer.inputs
        if self.candidates and mask != NULL:  # scoring only the allowed ones saves most of the work
            for i in range(size):
                if mask[i]:
                    memcpy(self.allowed_rows + rows * features, obs + i * features, 4 * features)
                    rows += 1
            kernels().forward(&self.scorer.stack, self.allowed_rows, rows, self.outputs, self.scorer_scratch,
                              keep)
            rows = 0
            for i in range(size):
                self.scores[i] = self.outputs[rows] if mask[i] else FORBIDDEN
                rows += mask[i] != 0
            return
        kernels().forward(&self.scorer.stack, obs, size if self.candidates else states,
                          self.outputs if self.dueling else self.scores, self.scorer_scratch, keep)
        if self.dueling:
            if self.candidates:
                self.value(obs, states, keep)
            self.duel(states)
        elif mask != NULL:
            for i in range(size):
                self.scores[i] = self.scores[i] if mask[i] else FORBIDDEN

    cdef void duel(self, Py_ssize_t states) noexcept nogil:
        cdef Py_ssize_t state, action, actions = self.actions
        cdef float* advantages
        cdef float shift
        for state in range(states):
            advantages = self.outputs + state * (actions + (not self.candidates))
            shift = self.values[state] if self.candidates else advantages[actions]
            shift -= total(advantages, actions) / actions
            for action in range(actions):
                self.scores[state * actions + action] = advantages[action] + shift

    cdef void score_backward(self, const uint8_t* mask, Py_ssize_t states, bint adds) noexcept nogil:
        cdef Py_ssize_t i, state, actions = self.actions
        cdef Py_ssize_t rows = states * actions if self.candidates else states
        cdef float* gradient = self.scores
        cdef float* advantages
        cdef float by_value
        if self.candidates and mask != NULL:
            gradient, rows = self.outputs, 0
            for i in range(states * actions):
                gradient[rows] = self.scores[i]
                rows += mask[i] != 0
        elif self.dueling:
            gradient = self.outputs
            for state in range(states):
                advantages = gradient + state * (actions + (not self.candidates))
                self.values[state] = by_value = total(self.scores + state * actions, actions)
                advantages[actions] = by_value  # with candidates, the next state overwrites this
                for i in range(actions):
                    advantages[i] = self.scores[state * actions + i] - by_value / actions
            if self.candidates:
                self.value_backward(states, adds)
        kernels().backward(&self.scorer.stack, gradient, rows, self.scorer_scratch, adds)

    cdef void value(self, const float* obs, Py_ssize_t states, bint keep) noexcept nogil:
        cdef Py_ssize_t state, features = self.scorer.inputs
        if self.candidates:
            for state in range(states):
                summarize(obs + state * self.state_size, self.actions, features,
                          self.summaries + 2 * state * features)
            obs = self.summaries
        kernels().forward(&self.valuer.stack, obs, states, self.values, self.valuer_scratch, keep)

    cdef void value_backward(self, Py_ssize_t states, bint adds) noexcept nogil:
        kernels().backward(&self.valuer.stack, self.values, states, self.valuer_scratch, adds)


cdef inline float total(const float* x, Py_ssize_t count) noexcept nogil:
    cdef float result = 0
    cdef Py_ssize_t i
    for i in range(count):
        result += x[i]
    return result
