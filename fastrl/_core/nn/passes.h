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

/* `to` has by_input_floats(mlp) floats, which were zeros at first. */
TARGET static void AT_LEVEL(transpose_weights)(const MLPView* mlp, float* to) {
    for (const Layer* layer = mlp->layers; layer < mlp->layers + mlp->depth - 1; layer++) {
        const ptrdiff_t width = (layer->outputs + 15) & -16;
        memcpy(to, layer->bias, sizeof(float) * layer->outputs);
        AT_LEVEL(transpose)(layer->weight, layer->inputs, layer->outputs, layer->inputs, to + width, width);
        to += (1 + layer->inputs) * width;
    }
}

/* With a vector over a sample's units, so that no lane is idle and only the last layer sums across lanes. */
TARGET static void AT_LEVEL(forward_by_input)(const MLPView* mlp, const float* x, ptrdiff_t batch, float* out,
                                              float* scratch) {
    const Layer *layer = mlp->layers, *last = layer + mlp->depth - 1;
    const float* bias = mlp->by_input;
    ptrdiff_t x_stride = layer->inputs;
    for (; layer < last; layer++) {
        const ptrdiff_t width = (layer->outputs + 15) & -16;
        float* y = scratch + (last - layer) % 2 * batch * stride_for(mlp->widest);
        for (ptrdiff_t i = 0; i < batch; i++)
            ROLLED for (ptrdiff_t j = 0; j < width; j += FLOATS)
                floats_at(y + i * width + j) = floats_at(bias + j);
        AT_LEVEL(bands)(&(Product){.a = x, .a_stride = x_stride, .a_step = 1, .b = bias + width,
                                   .b_stride = width, .c = y, .c_stride = width, .rows = batch,
                                   .columns = width, .depth = layer->inputs, .accumulate = 1});
        AT_LEVEL(activate)(mlp->tanh, y, 0, 1, batch * width);
        x = y, x_stride = width, bias += (1 + layer->inputs) * width;
    }
    AT_LEVEL(dots)(&(Product){.a = x, .a_stride = x_stride, .b = last->weight, .b_stride = last->inputs,
                              .c = out, .c_stride = last->outputs, .rows = batch, .columns = last->outputs,
                              .depth = last->inputs});
    for (ptrdiff_t i = 0; i < batch; i++)
        ROLLED for (ptrdiff_t j = 0; j < last->outputs; j++) out[i * last->outputs + j] += last->bias[j];
}

TARGET static void AT_LEVEL(forward_layer)(void* given, int part, int parts) {
    const LayerJob* job = given;
    const Layer* layer = job->layer;
    const ptrdiff_t stride = stride_for(job->batch), columns = (job->batch + FLOATS - 1) & -FLOATS;
    const ptrdiff_t first = first_unit(layer, part, parts);
    const ptrdiff_t units = first_unit(layer, part + 1, parts) - first;
    const int hidden = layer < job->mlp->layers + job->mlp->depth - 1, tanh = job->mlp->tanh;
    float* y = job->y + first * stride;
    AT_LEVEL(multiply)(&(Product){.a = layer->weight + first * layer->inputs, .a_stride = layer->inputs,
                                  .a_step = 1, .b = job->x, .b_stride = stride, .c = y, .c_stride = stride,
                                  .bias = layer->bias + first, .rows = units, .columns = columns,
                                  .depth = layer->inputs, .rectify = hidden && !tanh},
                       NULL);
    if (hidden && tanh) AT_LEVEL(activate)(tanh, y, stride, units, columns);
}

/* (batch, outputs) from (batch, inputs). With `training`, `scratch` is left as `backward` needs it. */
TARGET static void AT_LEVEL(forward)(const MLPView* mlp, const float* in, ptrdiff_t batch, float* out,
                                     float* scratch, int training) {
    const ptrdiff_t inputs = mlp->layers[0].inputs, outputs = mlp->layers[mlp->depth - 1].outputs;
    if (batch <= SOME_ROWS && !training && mlp->by_input)
        return AT_LEVEL(forward_by_input)(mlp, in, batch, out, scratch);
    if (batch <= FEW_ROWS && !training) {
        for (ptrdiff_t i = 0; i < batch; i++)
            AT_LEVEL(forward_one)(mlp, in + i * inputs, out + i * outputs, scratch);
        return;
    }
    LayerJob job = {.mlp = mlp, .batch = batch, .y = scratch};
    AT_LEVEL(transpose_padded)(in, batch, inputs, scratch);
    for (job.layer = mlp->layers; job.layer < mlp->layers + mlp->depth; job.layer++) {
        job.x = job.y, job.y += job.layer->inputs * stride_for(batch);
        run_layer(AT_LEVEL(forward_layer), &job);
    }
    AT_LEVEL(transpose)(job.y, stride_for(batch), outputs, batch, out, outputs);
}

/* Backpropagates `delta` through the tanh that gave `y`, and sums each row into `gradient`. Either may be
 * NULL. */
TARGET static void AT_LEVEL(bias_gradient)(float* gradient, ptrdiff_t units, const float* y, float* delta,
                                           ptrdiff_t stride, ptrdiff_t columns, int accumulate) {
    const Floats one = floats_all(1.0f);
    if (!gradient && !y) return;
    for (ptrdiff_t first = 0; first < units; first += 4) {
        const ptrdiff_t count = lesser(4, units - first);
        Floats sums[4] = {0};
        for (ptrdiff_t j = first * stride, end = j + columns; j < end; j += FLOATS)
            UNROLLED for (int k = 0; k < 4; k++) {
                if (k == count) break;
                Floats term = floats_at(delta + j + k * stride);
                if (y) {
                    const Floats output = floats_at(y + j + k * stride);
                    floats_at(delta + j + k * stride) = term *= floats_fma(-output, output, one);
                }
                sums[k] += term;
            }
        if (!gradient) continue;
        const Quad total = AT_LEVEL(sums_of)(sums);
        float* to = gradient + first;
        if (count == 4 && accumulate) *(Quad*)to += total;
        else if (count == 4) *(Quad*)to = total;
        else ROLLED for (int k = 0; k < count; k++) to[k] = total[k] + (accumulate ? to[k] : 0);
    }
}

/* The units' `delta`, from that of the next layer, and then the gradients of their biases and weights. */
TARGET static void AT_LEVEL(backward_layer)(void* given, int part, int parts) {
    const LayerJob* job = given;
    const Layer *layer = job->layer, *next = layer + 1;
    const ptrdiff_t batch = job->batch, inputs = layer->inputs;
    const ptrdiff_t stride = stride_for(batch), columns = (batch + FLOATS - 1) & -FLOATS;
    const ptrdiff_t first = first_unit(layer, part, parts);
    const ptrdiff_t units = first_unit(layer, part + 1, parts) - first;
    float* delta = job->delta + first * stride;
    float* transposed = job->own + part * private_floats(job->mlp, batch);
    const float* y = job->later_delta ? job->y + first * stride : NULL;
    if (job->later_delta)
        AT_LEVEL(multiply)(&(Product){.a = next->weight + first, .a_stride = 1, .a_step = next->inputs,
                                      .b = job->later_delta, .b_stride = stride, .c = delta,
                                      .c_stride = stride, .rows = units, .columns = columns,
                                      .depth = next->outputs, .gate = job->mlp->tanh ? NULL : y},
                           transposed + batch * stride_for(job->mlp->widest));
    AT_LEVEL(bias_gradient)(job->frozen ? NULL : layer->bias_gradient + first, units,
                            job->mlp->tanh ? y : NULL, delta, stride, columns, job->accumulate);
    if (job->frozen) return;

    /* Transposing x back pays for whole vectors of inputs, unless there are only a few outputs. */
    const ptrdiff_t wide = layer->outputs > FEW_ROWS ? inputs & -FLOATS : 0;
    Product p = {.a = delta, .a_stride = stride, .a_step = 1, .b = transposed, .b_stride = stride_for(wide),
                 .c = layer->weight_gradient + first * inputs, .c_stride = inputs, .rows = units,
                 .columns = wide, .depth = batch, .accumulate = job->accumulate};
    if (wide) {
        AT_LEVEL(transpose)(job->x, stride, wide, batch, transposed, p.b_stride);
        AT_LEVEL(multiply)(&p, NULL);
    }
    if (wide < inputs) {
        p.b = job->x + wide * stride, p.b_stride = stride;
        p.c += wide, p.columns = inputs - wide, p.depth = columns;
        AT_LEVEL(dots)(&p);
    }
}

/* Takes the gradient of the (batch, outputs) that `forward` has just given down to the first layer. */
TARGET static void AT_LEVEL(backward_layers)(LayerJob* job, const float* out_gradient, float* scratch) {
    const MLPView* mlp = job->mlp;
    const ptrdiff_t stride = stride_for(job->batch), size = mlp->widest * stride, depth = mlp->depth;
    float* deltas = scratch + mlp->units * stride;
    job->own = deltas + 2 * size, job->x = deltas - mlp->layers[depth - 1].outputs * stride;
    AT_LEVEL(transpose_padded)(out_gradient, job->batch, mlp->layers[depth - 1].outputs, deltas);
    for (ptrdiff_t done = 0; done < depth; done++) {
        job->layer = mlp->layers + depth - 1 - done;
        job->later_delta = job->delta, job->delta = deltas + done % 2 * size;
        job->y = job->x, job->x -= job->layer->inputs * stride;
        run_layer(AT_LEVEL(backward_layer), job);
    }
}

/* The weights' gradients. With `accumulate`, they are added to what is there. */
TARGET static void AT_LEVEL(backward)(const MLPView* mlp, const float* out_gradient, ptrdiff_t batch,
                                      float* scratch, int accumulate) {
    LayerJob job = {.mlp = mlp, .batch = batch, .accumulate = accumulate};
    AT_LEVEL(backward_layers)(&job, out_gradient, scratch);
}

/* The (batch, count) gradient of the last `count` inputs, in place of that of the weights. */
TARGET static void AT_LEVEL(input_gradient)(const MLPView* mlp, const float* out_gradient, ptrdiff_t batch,
                                            float* scratch, ptrdiff_t count, float* out) {
    const Layer* layer = mlp->layers;
    const ptrdiff_t stride = stride_for(batch);
    LayerJob job = {.mlp = mlp, .batch = batch, .frozen = 1};
    AT_LEVEL(backward_layers)(&job, out_gradient, scratch);
    AT_LEVEL(multiply)(&(Product){.a = layer->weight + layer->inputs - count, .a_stride = 1,
                                  .a_step = layer->inputs, .b = job.delta, .b_stride = stride, .c = scratch,
                                  .c_stride = stride, .rows = count, .depth = layer->outputs,
                                  .columns = (batch + FLOATS - 1) & -FLOATS},
                       job.own + batch * stride_for(mlp->widest));
    AT_LEVEL(transpose)(scratch, stride, count, batch, out, count);
}
