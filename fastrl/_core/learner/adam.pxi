@cython.final
cdef class Adam:
    """The update of `torch.optim.Adam`, with gradient clipping, on vectors of at least `size` weights."""

    cdef readonly cnp.ndarray weights, gradient, mean, square
    cdef public Py_ssize_t updates
    cdef AdamStep job
    cdef double eps, max_grad_norm

    def __cinit__(self, size, *, double eps, double max_grad_norm):
        size = as_int("size", size, 1)
        size += -size % MOST_FLOATS
        self.weights, self.gradient, self.mean, self.square = [aligned_zeros(size) for _ in range(4)]
        self.job = AdamStep(floats(self.weights), floats(self.gradient), floats(self.mean),
                            floats(self.square), size, 0, 0, 0)
        self.eps, self.max_grad_norm = eps, max_grad_norm or INFINITY

    cdef int minimize(self, double loss, double learning_rate) except -1:
        """One step down `gradient`. If that or `loss` is not finite, raises and changes nothing."""
        cdef bint finite = isfinite(<float>loss)
        if self.job.size < BRIEF_WORK // 16:
            finite = finite and self.step(learning_rate)
        else:
            with nogil:
                finite = finite and self.step(learning_rate)
        if not finite:
            raise diverged("the loss or its gradient")
        return 0

    cdef bint step(self, double learning_rate) noexcept nogil:
        cdef uint64_t mode = flush_denormals()
        cdef double norm = sqrt(kernels().sum_of_squares(self.job.gradient, self.job.size)), correction
        if isfinite(norm):
            self.updates += 1
            correction = sqrt(1 - pow(ADAM_BETA2, self.updates))
            self.job.scale = self.max_grad_norm / norm if norm > self.max_grad_norm else 1
            self.job.step = min(learning_rate * correction / (1 - pow(ADAM_BETA1, self.updates)), 1e38)
            self.job.eps = max(self.eps * correction, 1e-37)  # or else a weight without gradient gets 0 / 0
            kernels().adam_step(&self.job)
        set_float_mode(mode)
        return isfinite(norm)
