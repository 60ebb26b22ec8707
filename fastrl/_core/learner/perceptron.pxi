@cython.final
cdef class Perceptron:
    """Linear layers with ReLU, or with `tanh` that, between them.

    `layers` has each layer's (outputs, inputs) weight and (outputs,) bias. Float32 arrays are read in place.
    For training, `gradients` has arrays of the same shapes.
    """

    cdef Stack stack
    cdef list layers, gradients
    cdef Py_ssize_t inputs, outputs, parameters

    def __cinit__(self, layers, bint tanh, gradients=None):
        self.layers = [(as_floats("weight", w, FLOAT32), as_floats("bias", b, FLOAT32)) for w, b in layers]
        self.gradients = None if gradients is None else [None] * len(self.layers)
        self.stack.depth, self.stack.tanh = as_int("the number of layers", len(self.layers), 1), tanh
        self.stack.layers = <Layer*>PyMem_Calloc(self.stack.depth, sizeof(Layer))
        if self.stack.layers == NULL:
            raise MemoryError
        cdef Layer* layer
        for index, (weight, bias) in enumerate(self.layers):
            if weight.ndim != 2 or not weight.size or (index and weight.shape[1] != self.outputs):
                expected = f"(outputs, {self.outputs if index else 'inputs'})"
                raise ValueError(f"layer {index} must have shape {expected}, got {weight.shape}.")
            layer = &self.stack.layers[<Py_ssize_t>index]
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
            self.stack.units += layer.outputs
            self.stack.widest = max(self.stack.widest, layer.inputs, layer.outputs)
        self.inputs = self.stack.layers[0].inputs
        self.stack.units += self.inputs

    def __dealloc__(self):
        PyMem_Free(self.stack.layers)

    def __reduce__(self):
        return Perceptron, (self.layers, self.stack.tanh)

    def forward(self, rows):
        """(rows, outputs), from any array that holds whole rows one after the other."""
        cdef cnp.ndarray x = as_floats("rows", rows, FLOAT32)
        cdef Py_ssize_t count = cnp.PyArray_SIZE(x) // self.inputs, start = 0, end
        if count * self.inputs != cnp.PyArray_SIZE(x):
            raise ValueError(f"rows must hold {self.inputs} numbers each, got shape {(<object>x).shape}.")
        result = new_array(cnp.NPY_FLOAT32, count, self.outputs)
        cdef float* source = floats(x)
        cdef float* out = floats(result)
        cdef char* memory = <char*>PyMem_Malloc(4 * scratch_floats(&self.stack, min(count, CHUNK)) + 64)
        if memory == NULL:
            raise MemoryError
        cdef float* scratch = <float*>(memory + (-<Py_ssize_t>memory & 63))
        try:
            if count <= BRIEF_WORK // self.parameters:
                self.forward_rows(source, 0, count, out, scratch)
                return result
            while start < count:
                end = min(count, start + CHUNK * (1 + WORK_BETWEEN_SIGNALS // CHUNK // self.parameters))
                with nogil:
                    self.forward_rows(source, start, end, out, scratch)
                PyErr_CheckSignals()
                start = end
            return result
        finally:
            PyMem_Free(memory)

    cdef void forward_rows(self, const float* x, Py_ssize_t start, Py_ssize_t end, float* out,
                           float* scratch) noexcept nogil:
        while start < end:
            kernels().forward(&self.stack, x + start * self.inputs, min(CHUNK, end - start),
                              out + start * self.outputs, scratch, False)
            start += CHUNK
