"""What the loops hand to a learner, to act on or to learn from."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint8_t

cnp.import_array()


@cython.final
cdef class Batch:
    """Contiguous arrays by name, with a row for each sample, which its owner fills again and again.

    Nothing is checked: they must have the network's shapes, and the dtypes that batch.pxd gives.
    """

    def __cinit__(self, **arrays):
        self.arrays = {name: array for name, array in arrays.items() if array is not None}
        self.size, self.byte_obs = len(arrays["obs"]), arrays["obs"].itemsize == 1
        get = self.arrays.get
        self.obs, self.next_obs = <char*>data(get("obs")), <char*>data(get("next_obs"))
        self.mask, self.next_mask = <uint8_t*>data(get("mask")), <uint8_t*>data(get("next_mask"))
        self.terminated, self.actions = <uint8_t*>data(get("terminated")), data(get("actions"))
        self.log_probs, self.values = <float*>data(get("log_probs")), <float*>data(get("values"))
        self.advantages, self.returns = <float*>data(get("advantages")), <float*>data(get("returns"))
        self.rewards, self.discounts = <float*>data(get("rewards")), <float*>data(get("discounts"))
        self.weights, self.td_errors = <float*>data(get("weights")), <float*>data(get("td_errors"))
