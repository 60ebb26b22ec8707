"""The MLP. Its matrix work is C, written once for all SIMD levels and compiled only into this module."""

import numpy as np

from fastrl._core.memory import allocate

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Malloc

from fastrl._core.checks cimport as_floats, as_int, as_out, check_dims
from fastrl._core.cpu cimport simd_level
from fastrl._core.nn.arrays cimport floats, new_array

cnp.import_array()

cdef extern from "nn/mlp.h" nogil:
    Py_ssize_t scratch_floats(const MLPView*, Py_ssize_t)
    Py_ssize_t by_input_floats(const MLPView*)
    void mlp_transpose_weights(int level, const MLPView*, float*)
    void mlp_forward(int level, const MLPView*, const float*, Py_ssize_t, float*, float*, bint)
    void mlp_backward(int level, const MLPView*, const float*, Py_ssize_t, float*, bint)
    void mlp_input_gradient(int level, const MLPView*, const float*, Py_ssize_t, float*, Py_ssize_t, float*)

cdef enum:
    BRIEF_WORK = 1 << 22  # parameters times samples; less than this keeps the GIL
    WORK_BETWEEN_SIGNALS = 1 << 27
    SMALL_MLP = 1 << 15  # parameters; a copy of more would not stay in the cache

cdef cnp.dtype FLOAT32 = np.dtype(np.float32)


cpdef cnp.ndarray aligned_zeros(count):
    """`count` float32 zeros that start on a cache line."""
    cdef cnp.ndarray memory = allocate("The network", 4 * count + 64)
    start = -<Py_ssize_t>cnp.PyArray_DATA(memory) & 63
    return memory[start:start + 4 * count].view(FLOAT32)


@cython.final
cdef class MLP:
    """Linear layers with ReLU between them, or tanh. Several threads may call `forward` at once.

    `layers` has each layer's (outputs, inputs) weight and (outputs,) bias. Float32 arrays are read in place.
    For training, `gradients` has arrays of the same shapes. With a `second_thread`, which takes half of each
    large layer, one thread at a time may use the MLP.
    """

    def __cinit__(self, layers, bint tanh, gradients=None, SecondThread second_thread=None):
        self.layers = [(as_floats("weight", w, FLOAT32), as_floats("bias", b, FLOAT32)) for w, b in layers]
        self.gradients = None if gradients is None else [None] * len(self.layers)
        self.view.depth, self.view.tanh = as_int("the number of layers", len(self.layers), 1), tanh
        self.view.layers = <Layer*>PyMem_Calloc(self.view.depth, sizeof(Layer))
        if self.view.layers == NULL:
            raise MemoryError
        cdef Layer* layer
        for index, (weight, bias) in enumerate(self.layers):
            if weight.ndim != 2 or not weight.size or (index and weight.shape[1] != self.outputs):
                expected = f"(outputs, {self.outputs if index else 'inputs'})"
                raise ValueError(f"layer {index} must have shape {expected}, got {weight.shape}.")
            layer = &self.view.layers[<Py_ssize_t>index]
            layer.outputs, layer.inputs = weight.shape
            check_dims("bias", bias, 1, <cnp.npy_intp*>&layer.outputs)
            layer.weight, layer.bias = floats(weight), floats(bias)
            if gradients is not None:
                self.gradients[index] = pair = (
                    as_out("gradients", gradients[index][0], weight.shape, FLOAT32),
                    as_out("gradients", gradients[index][1], bias.shape, FLOAT32),
                )
                layer.weight_gradient, layer.bias_gradient = floats(pair[0]), floats(pair[1])
            self.outputs = layer.outputs
            self.parameters += weight.size + bias.size
            self.view.units += layer.outputs
            self.view.widest = max(self.view.widest, layer.inputs, layer.outputs)
        self.inputs = self.view.layers[0].inputs
        self.view.units += self.inputs
        if second_thread is not None:
            self.second_thread, self.view.team = second_thread, &second_thread.team
        if gradients is not None and self.parameters <= SMALL_MLP:
            self.by_input = aligned_zeros(by_input_floats(&self.view))

    def __dealloc__(self):
        PyMem_Free(self.view.layers)

    def __reduce__(self):
        return MLP, (self.layers, self.view.tanh)

    def forward(self, rows):
        """(B, outputs), from an array of any shape that holds B inputs one after the other."""
        cdef cnp.ndarray x = as_floats("rows", rows, FLOAT32)
        cdef Py_ssize_t batch_size = cnp.PyArray_SIZE(x) // self.inputs, start = 0, end
        if batch_size * self.inputs != cnp.PyArray_SIZE(x):
            raise ValueError(f"rows must hold {self.inputs} numbers each, got shape {(<object>x).shape}.")
        out = new_array(cnp.NPY_FLOAT32, batch_size, self.outputs)
        cdef char* memory = <char*>PyMem_Malloc(4 * self.scratch_size(min(batch_size, CHUNK)) + 64)
        if memory == NULL:
            raise MemoryError
        cdef float* scratch = <float*>(memory + (-<Py_ssize_t>memory & 63))
        try:
            if batch_size <= BRIEF_WORK // self.parameters:
                forward_range(self, floats(x), 0, batch_size, floats(out), scratch)
                return out
            while start < batch_size:
                end = min(batch_size, start + CHUNK * (1 + WORK_BETWEEN_SIGNALS // CHUNK // self.parameters))
                with nogil:
                    forward_range(self, floats(x), start, end, floats(out), scratch)
                PyErr_CheckSignals()
                start = end
            return out
        finally:
            PyMem_Free(memory)

    cdef Py_ssize_t scratch_size(self, Py_ssize_t size) noexcept nogil:
        """The floats of `scratch` that a chunk of up to `size` samples needs."""
        return scratch_floats(&self.view, size)

    cdef void hold_weights(self, bint hold) noexcept nogil:
        """While the weights are held they must not change, and a small MLP acts on a transposed copy."""
        if hold and self.view.by_input == NULL and self.by_input is not None:
            mlp_transpose_weights(simd_level(), &self.view, floats(self.by_input))
            self.view.by_input = floats(self.by_input)
        elif not hold:
            self.view.by_input = NULL

    cdef void forward_chunk(self, const float* x, Py_ssize_t size, float* out, float* scratch,
                            bint training) noexcept nogil:
        """(size, outputs) from (size, inputs). `training` leaves the activations in `scratch`."""
        mlp_forward(simd_level(), &self.view, x, size, out, scratch, training)

    cdef void backward_chunk(self, const float* out_gradient, Py_ssize_t size, float* scratch,
                             bint accumulate) noexcept nogil:
        """Writes `gradients`, or adds to them, from the activations that `forward_chunk` left."""
        mlp_backward(simd_level(), &self.view, out_gradient, size, scratch, accumulate)

    cdef void input_gradient(self, const float* out_gradient, Py_ssize_t size, float* scratch,
                             Py_ssize_t count, float* out) noexcept nogil:
        """In place of `backward_chunk`: the (size, count) gradient of the last `count` inputs."""
        mlp_input_gradient(simd_level(), &self.view, out_gradient, size, scratch, count, out)


cdef void forward_range(MLP mlp, const float* x, Py_ssize_t start, Py_ssize_t end, float* out,
                        float* scratch) noexcept nogil:
    while start < end:
        mlp.forward_chunk(x + start * mlp.inputs, min(CHUNK, end - start), out + start * mlp.outputs, scratch,
                          False)
        start += CHUNK
