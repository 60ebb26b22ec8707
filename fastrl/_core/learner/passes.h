/* A stack's forward and backward passes at one level. `scratch` has scratch_floats(stack, rows) floats. */

/* A minimax fraction on [-9, 9], within 4e-7 of tanh relatively. Beyond that, tanh rounds to 1. */
TARGET FASTRL_INLINE Floats AT_LEVEL(tanh_of)(Floats x) {
    x = floats_max(floats_all(-9.0f), x);
    x = floats_min(floats_all(9.0f), x);
    const Floats z = x * x, one = floats_all(1.0f);
    Floats above = floats_fma(z, floats_all(1.34198261e-08f), floats_all(2.06612658e-05f));
    Floats below = floats_fma(z, floats_all(7.80473101e-07f), floats_all(0.000329103874f));
    above = floats_fma(z, above, floats_all(0.00349899614f));
    below = floats_fma(z, below, floats_all(0.0258902069f));
    above = floats_fma(z, above, floats_all(0.133839801f));
    below = floats_fma(z, below, floats_all(0.46717301f));
    return x * floats_fma(z, above, one) / floats_fma(z, below, one);
}

/* In place. Each row is taken up to a whole number of vectors. */
TARGET static void AT_LEVEL(activate)(int tanh, float* x, ptrdiff_t stride, ptrdiff_t rows,
                                      ptrdiff_t columns) {
    for (; rows > 0; rows--, x += stride) {
        if (tanh)
            for (ptrdiff_t j = 0; j < columns; j += FLOATS)
                floats_at(x + j) = AT_LEVEL(tanh_of)(floats_at(x + j));
        else
            for (ptrdiff_t j = 0; j < columns; j += FLOATS)
                floats_at(x + j) = floats_max(floats_all(0.0f), floats_at(x + j));
    }
}

/* Lays (rows, width) on its side, with zeros up to a whole number of vectors. */
TARGET static void AT_LEVEL(lay_down)(const float* from, ptrdiff_t rows, ptrdiff_t width, float* to) {
    const ptrdiff_t stride = stride_for(rows);
    if (rows % FLOATS)
        for (ptrdiff_t unit = 0; unit < width; unit++)
            floats_at(to + unit * stride + (rows & -FLOATS)) = floats_all(0.0f);
    AT_LEVEL(transpose)(from, width, rows, width, to, stride);
}

TARGET static void AT_LEVEL(forward_one)(const Stack* stack, const float* x, float* out, float* scratch) {
    for (ptrdiff_t index = 0; index < stack->depth; index++) {
        const Layer* layer = stack->layers + index;
        const int last = index == stack->depth - 1;
        float* y = last ? out : scratch + index % 2 * stride_for(stack->widest);
        if (!last) floats_at(y + ((layer->outputs - 1) & -FLOATS)) = floats_all(0.0f);
        memcpy(y, layer->bias, sizeof(float) * layer->outputs);
        AT_LEVEL(dots)(&(Product){.a = x, .b = layer->weight, .b_stride = layer->inputs, .c = y, .adds = 1,
                                  .rows = 1, .columns = layer->outputs, .depth = layer->inputs});
        if (!last) AT_LEVEL(activate)(stack->tanh, y, 0, 1, layer->outputs);
        x = y;
    }
}

/* (rows, outputs) from (rows, inputs). With `keep`, `scratch` is left as `backward` needs it. */
TARGET static void AT_LEVEL(forward)(const Stack* stack, const float* in, ptrdiff_t rows, float* out,
                                     float* scratch, int keep) {
    const ptrdiff_t inputs = stack->layers[0].inputs, outputs = stack->layers[stack->depth - 1].outputs;
    if (rows <= FEW_ROWS && !keep) {
        for (ptrdiff_t i = 0; i < rows; i++)
            AT_LEVEL(forward_one)(stack, in + i * inputs, out + i * outputs, scratch);
        return;
    }
    const ptrdiff_t stride = stride_for(rows), columns = (rows + FLOATS - 1) & -FLOATS;
    float* x = scratch;
    AT_LEVEL(lay_down)(in, rows, inputs, x);
    for (ptrdiff_t index = 0; index < stack->depth; index++) {
        const Layer* layer = stack->layers + index;
        float* y = x + layer->inputs * stride;
        AT_LEVEL(multiply)(&(Product){.a = layer->weight, .a_stride = layer->inputs, .a_step = 1, .b = x,
                                      .b_stride = stride, .c = y, .c_stride = stride, .bias = layer->bias,
                                      .rows = layer->outputs, .columns = columns, .depth = layer->inputs},
                           NULL);
        if (index < stack->depth - 1) AT_LEVEL(activate)(stack->tanh, y, stride, layer->outputs, columns);
        x = y;
    }
    AT_LEVEL(transpose)(x, stride, outputs, rows, out, outputs);
}

/* Takes `delta` back through the activation that gave `y`, if there is a `y`, and sums each of its rows. */
TARGET static void AT_LEVEL(bias_gradient)(const Layer* layer, int tanh, const float* y, float* delta,
                                           ptrdiff_t stride, ptrdiff_t columns, int adds) {
    const Floats zero = floats_all(0.0f);
    float* gradient = layer->bias_gradient;
    for (ptrdiff_t unit = 0, at = 0, units = layer->outputs; unit < units; unit++, at += stride) {
        Floats sum = zero;
        if (!y)
            for (ptrdiff_t j = at; j < at + columns; j += FLOATS) sum += floats_at(delta + j);
        else if (tanh)
            for (ptrdiff_t j = at; j < at + columns; j += FLOATS) {
                const Floats output = floats_at(y + j);
                sum += floats_at(delta + j) *= floats_fma(-output, output, floats_all(1.0f));
            }
        else
            for (ptrdiff_t j = at; j < at + columns; j += FLOATS) {
                const __typeof__(zero < zero) active = zero < floats_at(y + j);
                sum += floats_at(delta + j) = (Floats)(active & (__typeof__(active))floats_at(delta + j));
            }
        gradient[unit] = quad_sum(floats_fold(sum)) + (adds ? gradient[unit] : 0);
    }
}

/* The weights' gradients, from the gradient by the (rows, outputs) that `forward` has just given. With
 * `adds`, they are added to what is there. */
TARGET static void AT_LEVEL(backward)(const Stack* stack, const float* out_gradient, ptrdiff_t rows,
                                      float* scratch, int adds) {
    const ptrdiff_t stride = stride_for(rows), columns = (rows + FLOATS - 1) & -FLOATS;
    float *delta = scratch + stack->units * stride, *next_delta = delta + stack->widest * stride;
    float *upright = next_delta + stack->widest * stride, *panel = upright + rows * stride_for(stack->widest);
    const Layer* last = stack->layers + stack->depth - 1;
    const float* y = delta - last->outputs * stride;
    AT_LEVEL(lay_down)(out_gradient, rows, last->outputs, delta);
    for (const Layer* layer = last;; layer--) {
        const ptrdiff_t inputs = layer->inputs;
        const float* x = y - inputs * stride;
        AT_LEVEL(bias_gradient)(layer, stack->tanh, layer == last ? NULL : y, delta, stride, columns, adds);

        /* Turning x upright pays for whole vectors of inputs, unless there are only a few outputs. */
        const ptrdiff_t wide = layer->outputs > FEW_ROWS ? inputs & -FLOATS : 0;
        Product p = {.a = delta, .a_stride = stride, .a_step = 1, .b = upright, .b_stride = stride_for(wide),
                     .c = layer->weight_gradient, .c_stride = inputs, .adds = adds,
                     .rows = layer->outputs, .columns = wide, .depth = rows};
        if (wide) {
            AT_LEVEL(transpose)(x, stride, wide, rows, upright, p.b_stride);
            AT_LEVEL(multiply)(&p, NULL);
        }
        if (wide < inputs) {
            p.b = x + wide * stride, p.b_stride = stride;
            p.c += wide, p.columns = inputs - wide, p.depth = columns;
            AT_LEVEL(dots)(&p);
        }
        if (layer == stack->layers) return;

        AT_LEVEL(multiply)(&(Product){.a = layer->weight, .a_stride = 1, .a_step = inputs, .b = delta,
                                      .b_stride = stride, .c = next_delta, .c_stride = stride,
                                      .rows = inputs, .columns = columns, .depth = layer->outputs},
                           panel);
        float* spent = delta;
        delta = next_delta, next_delta = spent, y = x;
    }
}
