cimport cython
from libc.stdint cimport uint8_t

from fastrl._core.nn.mlp cimport MLP


@cython.final
cdef class Network:
    cdef MLP action_net, value_net
    cdef bint candidates, dueling
    cdef Py_ssize_t num_actions, obs_size
    cdef Py_ssize_t chunk  # the most observations that one pass takes
    cdef Py_ssize_t work_per_obs  # multiplications in a forward pass
    cdef float* outputs  # (chunk, num_actions): Q-values, logits or a Gaussian's means
    cdef float* values  # (chunk,)

    cdef list owned
    cdef float* raw_outputs  # those of action_net, where they are not the network's
    cdef float* legal_rows
    cdef float* pooled
    cdef float* action_scratch
    cdef float* value_scratch

    cdef float* reserve(self, Py_ssize_t count) except NULL
    cdef void forward(self, const float* obs, const uint8_t* mask, Py_ssize_t size,
                      bint training) noexcept nogil
    cdef void backward(self, const uint8_t* mask, Py_ssize_t size, bint accumulate) noexcept nogil
    cdef void forward_values(self, const float* obs, Py_ssize_t size, bint training) noexcept nogil
    cdef void backward_values(self, Py_ssize_t size, bint accumulate) noexcept nogil
