/* The forward and backward passes at one level. `scratch` has scratch_floats(mlp, batch) floats. */
#include "simd/floats.h"

#include "products.h"

/* A minimax rational function on [-9, 9], within 4e-7 of tanh relatively. Beyond that, tanh rounds to 1. */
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

/* Transposes (batch, width), with zeros up to a whole number of vectors. */
TARGET static void AT_LEVEL(transpose_padded)(const float* from, ptrdiff_t batch, ptrdiff_t width,
                                              float* to) {
    const ptrdiff_t stride = stride_for(batch);
    if (batch % FLOATS)
        for (ptrdiff_t unit = 0; unit < width; unit++)
            floats_at(to + unit * stride + (batch & -FLOATS)) = floats_all(0.0f);
    AT_LEVEL(transpose)(from, width, batch, width, to, stride);
}

TARGET static void AT_LEVEL(forward_one)(const MLPView* mlp, const float* x, float* out, float* scratch) {
    for (ptrdiff_t index = 0; index < mlp->depth; index++) {
        const Layer* layer = mlp->layers + index;
        const int last = index == mlp->depth - 1;
        float* y = last ? out : scratch + index % 2 * stride_for(mlp->widest);
        if (!last) floats_at(y + ((layer->outputs - 1) & -FLOATS)) = floats_all(0.0f);
        memcpy(y, layer->bias, sizeof(float) * layer->outputs);
        AT_LEVEL(dots)(&(Product){.a = x, .b = layer->weight, .b_stride = layer->inputs, .c = y, .rows = 1,
                                  .columns = layer->outputs, .depth = layer->inputs, .accumulate = 1});
        if (!last) AT_LEVEL(activate)(mlp->tanh, y, 0, 1, layer->outputs);
        x = y;
    }
}

/* (batch, outputs) from (batch, inputs). With `training`, `scratch` is left as `backward` needs it. */
TARGET static void AT_LEVEL(forward)(const MLPView* mlp, const float* in, ptrdiff_t batch, float* out,
                                     float* scratch, int training) {
    const ptrdiff_t inputs = mlp->layers[0].inputs, outputs = mlp->layers[mlp->depth - 1].outputs;
    if (batch <= FEW_ROWS && !training) {
        for (ptrdiff_t i = 0; i < batch; i++)
            AT_LEVEL(forward_one)(mlp, in + i * inputs, out + i * outputs, scratch);
        return;
    }
    const ptrdiff_t stride = stride_for(batch), columns = (batch + FLOATS - 1) & -FLOATS;
    float* x = scratch;
    AT_LEVEL(transpose_padded)(in, batch, inputs, x);
    for (ptrdiff_t index = 0; index < mlp->depth; index++) {
        const Layer* layer = mlp->layers + index;
        float* y = x + layer->inputs * stride;
        AT_LEVEL(multiply)(&(Product){.a = layer->weight, .a_stride = layer->inputs, .a_step = 1, .b = x,
                                      .b_stride = stride, .c = y, .c_stride = stride, .bias = layer->bias,
                                      .rows = layer->outputs, .columns = columns, .depth = layer->inputs},
                           NULL);
        if (index < mlp->depth - 1) AT_LEVEL(activate)(mlp->tanh, y, stride, layer->outputs, columns);
        x = y;
    }
    AT_LEVEL(transpose)(x, stride, outputs, batch, out, outputs);
}

/* Backpropagates `delta` through the activation that gave `y`, if there is a `y`, and sums each row. */
TARGET static void AT_LEVEL(bias_gradient)(const Layer* layer, int tanh, const float* y, float* delta,
                                           ptrdiff_t stride, ptrdiff_t columns, int accumulate) {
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
        gradient[unit] = quad_sum(floats_fold(sum)) + (accumulate ? gradient[unit] : 0);
    }
}

/* The weights' gradients, from the gradient of the (batch, outputs) that `forward` has just given. With
 * `accumulate`, they are added to what is there. */
TARGET static void AT_LEVEL(backward)(const MLPView* mlp, const float* out_gradient, ptrdiff_t batch,
                                      float* scratch, int accumulate) {
    const ptrdiff_t stride = stride_for(batch), columns = (batch + FLOATS - 1) & -FLOATS;
    float *delta = scratch + mlp->units * stride, *next_delta = delta + mlp->widest * stride;
    float* transposed = next_delta + mlp->widest * stride;
    float* panel = transposed + batch * stride_for(mlp->widest);
    const Layer* last = mlp->layers + mlp->depth - 1;
    const float* y = delta - last->outputs * stride;
    AT_LEVEL(transpose_padded)(out_gradient, batch, last->outputs, delta);
    for (const Layer* layer = last;; layer--) {
        const ptrdiff_t inputs = layer->inputs;
        const float* x = y - inputs * stride;
        AT_LEVEL(bias_gradient)(layer, mlp->tanh, layer == last ? NULL : y, delta, stride, columns,
                                accumulate);

        /* Transposing x back pays for whole vectors of inputs, unless there are only a few outputs. */
        const ptrdiff_t wide = layer->outputs > FEW_ROWS ? inputs & -FLOATS : 0;
        Product p = {.a = delta, .a_stride = stride, .a_step = 1, .b = transposed,
                     .b_stride = stride_for(wide), .c = layer->weight_gradient, .c_stride = inputs,
                     .rows = layer->outputs, .columns = wide, .depth = batch, .accumulate = accumulate};
        if (wide) {
            AT_LEVEL(transpose)(x, stride, wide, batch, transposed, p.b_stride);
            AT_LEVEL(multiply)(&p, NULL);
        }
        if (wide < inputs) {
            p.b = x + wide * stride, p.b_stride = stride;
            p.c += wide, p.columns = inputs - wide, p.depth = columns;
            AT_LEVEL(dots)(&p);
        }
        if (layer == mlp->layers) return;

        AT_LEVEL(multiply)(&(Product){.a = layer->weight, .a_stride = 1, .a_step = inputs, .b = delta,
                                      .b_stride = stride, .c = next_delta, .c_stride = stride,
                                      .rows = inputs, .columns = columns, .depth = layer->outputs},
                           panel);
        float* used = delta;
        delta = next_delta, next_delta = used, y = x;
    }
}
