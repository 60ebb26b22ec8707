"""An agent's network: one or two MLPs, with action masks, a dueling head and candidate actions."""

cimport cython
from libc.stdint cimport uint8_t
from libc.string cimport memcpy

from fastrl._core.checks cimport as_int
from fastrl._core.nn.arrays cimport floats, total
from fastrl._core.nn.mlp cimport CHUNK, MLP, aligned_zeros


cdef extern from "nn/pooling.h" nogil:
    void mean_max_pool(const float* x, Py_ssize_t rows, Py_ssize_t columns, float* out)

cdef enum:
    CANDIDATE_CHUNK = 256  # candidates that go through an MLP together, unless one observation has more

cdef float MASKED = -1e30  # the output for an illegal action


@cython.final
cdef class Network:
    """An output for each action, and with `value_net` the state's value, for a chunk of observations.

    Args:
        action_net: The actor, or the Q-network.
        value_net: The critic, or the value stream of a dueling network of candidates.
        candidates: An observation is a row of features for each action. `action_net` maps each row to one
            number, and `value_net` reads the rows' mean and maximum.
        dueling: An output is the state's value plus the action's centred advantage. Without candidates, that
            value is the last output of `action_net`.
        side_by_side: One thread may run `action_net` while another runs `value_net`.

    A forward pass leaves its result in `outputs` or `values`. The loss overwrites that with its gradient, for
    the backward pass to read. Otherwise one thread at a time may use a network.
    """

    def __cinit__(self, MLP action_net not None, MLP value_net, num_actions, *, bint candidates,
                  bint dueling, bint side_by_side=False):
        self.action_net, self.value_net = action_net, value_net
        self.candidates, self.dueling = candidates, dueling
        self.num_actions = as_int("num_actions", num_actions, 1, 1 << 30)
        cdef Py_ssize_t rows = self.num_actions if candidates else 1, features = action_net.inputs
        if action_net.outputs != (1 if candidates else self.num_actions + dueling):
            raise ValueError(f"action_net must fit {num_actions} actions, got {action_net.outputs} outputs.")
        if value_net is None:
            if candidates and dueling:
                raise ValueError("A dueling network of candidates needs a value_net, got None.")
        elif (value_net.inputs, value_net.outputs) != (features * (1 + candidates), 1):
            raise ValueError(f"value_net must give 1 output for {features * (1 + candidates)} inputs.")
        self.obs_size = rows * features
        self.chunk = max(1, min(CHUNK, CANDIDATE_CHUNK // rows))
        self.work_per_obs = rows * action_net.parameters + (0 if value_net is None else value_net.parameters)
        self.owned = []
        self.outputs, self.values = self.reserve(self.chunk * self.num_actions), self.reserve(self.chunk)
        self.raw_outputs = self.reserve(self.chunk * (self.num_actions + 1))
        # The two take turns in the same memory, which spares the cache, unless one pass needs both.
        cdef Py_ssize_t for_actions = action_net.scratch_size(self.chunk * rows)
        cdef Py_ssize_t for_values = 0 if value_net is None else value_net.scratch_size(self.chunk)
        apart = dueling or side_by_side
        self.action_scratch = self.reserve(for_actions if apart else max(for_actions, for_values))
        self.value_scratch = self.reserve(for_values) if apart else self.action_scratch
        if candidates:
            self.legal_rows = self.reserve(self.chunk * self.obs_size)
            self.pooled = self.reserve(self.chunk * 2 * features)

    cdef float* reserve(self, Py_ssize_t count) except NULL:
        """Memory that lives as long as the network."""
        array = aligned_zeros(count)
        self.owned.append(array)
        return floats(array)

    cdef void forward(self, const float* obs, const uint8_t* mask, Py_ssize_t size,
                      bint training) noexcept nogil:
        """Fills `outputs`. `mask` may be NULL, and must be if dueling. `training` prepares `backward`."""
        cdef Py_ssize_t i, rows = 0, count = size * self.num_actions, features = self.action_net.inputs
        if self.candidates and mask != NULL:  # evaluating only the legal ones saves most of the work
            for i in range(count):
                if mask[i]:
                    memcpy(self.legal_rows + rows * features, obs + i * features, 4 * features)
                    rows += 1
            self.action_net.forward_chunk(self.legal_rows, rows, self.raw_outputs, self.action_scratch,
                                          training)
            rows = 0
            for i in range(count):
                self.outputs[i] = self.raw_outputs[rows] if mask[i] else MASKED
                rows += mask[i] != 0
            return
        cdef float* out = self.raw_outputs if self.dueling else self.outputs
        rows = count if self.candidates else size
        self.action_net.forward_chunk(obs, rows, out, self.action_scratch, training)
        if self.dueling:
            if self.candidates:
                self.forward_values(obs, size, training)
            dueling_head(self, size)
        elif mask != NULL:
            for i in range(count):
                self.outputs[i] = self.outputs[i] if mask[i] else MASKED

    cdef void backward(self, const uint8_t* mask, Py_ssize_t size, bint accumulate) noexcept nogil:
        """Backpropagates the gradient in `outputs`. `accumulate` adds to the weights' gradients."""
        cdef Py_ssize_t i, rows = size * self.num_actions if self.candidates else size
        cdef float* gradient = self.outputs
        if self.candidates and mask != NULL:
            gradient, rows = self.raw_outputs, 0
            for i in range(size * self.num_actions):
                gradient[rows] = self.outputs[i]
                rows += mask[i] != 0
        elif self.dueling:
            gradient = self.raw_outputs
            dueling_head_backward(self, size)
            if self.candidates:
                self.backward_values(size, accumulate)
        self.action_net.backward_chunk(gradient, rows, self.action_scratch, accumulate)

    cdef void forward_values(self, const float* obs, Py_ssize_t size, bint training) noexcept nogil:
        """Fills `values`. Unless dueling, this overwrites the activations that `backward` needs."""
        cdef Py_ssize_t i, features = self.action_net.inputs
        if self.candidates:
            for i in range(size):
                mean_max_pool(obs + i * self.obs_size, self.num_actions, features,
                              self.pooled + 2 * i * features)
            obs = self.pooled
        self.value_net.forward_chunk(obs, size, self.values, self.value_scratch, training)

    cdef void backward_values(self, Py_ssize_t size, bint accumulate) noexcept nogil:
        self.value_net.backward_chunk(self.values, size, self.value_scratch, accumulate)


cdef void dueling_head(Network network, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i, action, num_actions = network.num_actions
    cdef float* advantages
    cdef float shift
    for i in range(size):
        advantages = network.raw_outputs + i * (num_actions + (not network.candidates))
        shift = network.values[i] if network.candidates else advantages[num_actions]
        shift -= total(advantages, num_actions) / num_actions
        for action in range(num_actions):
            network.outputs[i * num_actions + action] = advantages[action] + shift


cdef void dueling_head_backward(Network network, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i, action, num_actions = network.num_actions
    cdef float* advantages
    cdef float value_gradient
    for i in range(size):
        advantages = network.raw_outputs + i * (num_actions + (not network.candidates))
        network.values[i] = value_gradient = total(network.outputs + i * num_actions, num_actions)
        advantages[num_actions] = value_gradient  # with candidates, the next observation overwrites this
        for action in range(num_actions):
            advantages[action] = network.outputs[i * num_actions + action] - value_gradient / num_actions
