/* Holds the MLP and Adam against plain loops in float64, at each level that this CPU has. It needs no
 * Python, so it also runs under an emulator. With WIDE_ON_ANY_CPU, the AVX-512 level runs too: the compiler
 * splits its vectors of 16, and its few intrinsics are loops. Prints the levels that it checked. */
#include <stdio.h>
#include <stdlib.h>

#ifdef WIDE_ON_ANY_CPU
#include "wide_on_any_cpu.h"
#else
#define runs fastrl_cpu_supports
#endif
#include "nn/adam.h"
#include "nn/mlp.h"
#include "simd/denormals.h"

enum { DEPTH = 3, WIDEST = 300, SIZE = 48 };

static int wrong;
static Team team; /* without its thread, so that the caller does each half */

static void expect(double actual, double expected) {
    wrong += !(fabs(actual - expected) <= 2e-5 * (1 + fabs(expected)));
}

/* Exactly `count`, so that a sanitizer sees any step outside. */
static float* random_floats(ptrdiff_t count, double scale) {
    float* x = malloc(count * sizeof *x);
    for (ptrdiff_t i = 0; i < count; i++) x[i] = scale * (2.0 * rand() / RAND_MAX - 1);
    return x;
}

/* Checks one row's outputs, and adds its part of the gradients to `sums`: each layer's weights, then biases.
 * `in_grad` is that of the last inputs, all but the first half. */
static void check_row(const MLPView* mlp, const float* in, const float* out, const float* out_grad,
                      const float* in_grad, double** sums) {
    double x[DEPTH + 1][WIDEST], delta[DEPTH + 1][WIDEST] = {{0}};
    for (int i = 0; i < mlp->layers[0].inputs; i++) x[0][i] = in[i];
    for (int l = 0; l < DEPTH; l++) {
        const Layer* layer = mlp->layers + l;
        for (int o = 0; o < layer->outputs; o++) {
            double y = layer->bias[o];
            for (int i = 0; i < layer->inputs; i++) y += layer->weight[o * layer->inputs + i] * x[l][i];
            x[l + 1][o] = l == DEPTH - 1 ? y : mlp->tanh ? tanh(y) : fmax(y, 0);
            if (l == DEPTH - 1) expect(out[o], y), delta[DEPTH][o] = out_grad[o];
        }
    }
    for (int l = DEPTH - 1; l >= 0 && sums; l--) {
        const Layer* layer = mlp->layers + l;
        for (int o = 0; o < layer->outputs; o++) {
            const double y = x[l + 1][o];
            const double d = delta[l + 1][o] * (l == DEPTH - 1 ? 1 : mlp->tanh ? 1 - y * y : y > 0);
            sums[l][layer->outputs * layer->inputs + o] += d;
            for (int i = 0; i < layer->inputs; i++) {
                sums[l][o * layer->inputs + i] += d * x[l][i];
                delta[l][i] += d * layer->weight[o * layer->inputs + i];
            }
        }
    }
    for (int half = mlp->layers[0].inputs / 2, i = half; sums && i < mlp->layers[0].inputs; i++)
        expect(in_grad[i - half], delta[0][i]);
}

static void check_mlp(int level, const int* widths, int rows, int uses_tanh) {
    Layer layers[DEPTH];
    MLPView mlp = {layers, DEPTH, widths[0], widths[0], uses_tanh, NULL, &team};
    double* sums[DEPTH];
    for (int l = 0; l < DEPTH; l++) {
        const int inputs = widths[l], outputs = widths[l + 1];
        layers[l] = (Layer){inputs, outputs, random_floats(inputs * outputs, 1 / sqrt(inputs)),
                            random_floats(outputs, 1), random_floats(inputs * outputs, NAN),
                            random_floats(outputs, NAN)};
        sums[l] = calloc((inputs + 1) * outputs, sizeof(double));
        mlp.units += outputs, mlp.widest = outputs > mlp.widest ? outputs : mlp.widest;
    }
    for (int pass = -1; pass < 3; pass++) { /* forward only, twice; a gradient; and one more added to that */
        float* by_input = pass ? NULL : calloc(by_input_floats(&mlp), sizeof(float));
        if ((mlp.by_input = by_input)) mlp_transpose_weights(level, &mlp, by_input);
        const int inputs = widths[0], outputs = widths[DEPTH];
        float *in = random_floats(rows * inputs, 2), *out_grad = random_floats(rows * outputs, 1);
        float *out = random_floats(rows * outputs, NAN);
        float* scratch = random_floats(scratch_floats(&mlp, rows), NAN);
        const int last = inputs - inputs / 2;
        float* in_grad = random_floats(rows * last, NAN);
        if (pass > 0) {
            mlp_forward(level, &mlp, in, rows, out, scratch, 1);
            mlp_input_gradient(level, &mlp, out_grad, rows, scratch, last, in_grad);
        }
        mlp_forward(level, &mlp, in, rows, out, scratch, pass > 0);
        if (pass > 0) mlp_backward(level, &mlp, out_grad, rows, scratch, pass > 1);
        for (int r = 0; r < rows; r++)
            check_row(&mlp, in + r * inputs, out + r * outputs, out_grad + r * outputs, in_grad + r * last,
                      pass > 0 ? sums : NULL);
    }
    for (int l = 0; l < DEPTH; l++) {
        const int size = widths[l] * widths[l + 1];
        for (int i = 0; i < size; i++) expect(layers[l].weight_gradient[i], sums[l][i]);
        for (int i = 0; i < widths[l + 1]; i++) expect(layers[l].bias_gradient[i], sums[l][size + i]);
    }
}

static void check_adam(int level) {
    const ptrdiff_t bounds[] = {0, 16, SIZE};
    AdamStep adam = {random_floats(SIZE, 1), random_floats(SIZE, 9), random_floats(SIZE, 1),
                     random_floats(SIZE, 1), bounds, 2, 0.5f, 0.25f, 0.125f};
    double weights[SIZE], mean[SIZE], square[SIZE], total = 0;
    for (int i = 0; i < SIZE; i++) {
        const double gradient = adam.gradient[i] / 2;
        total += 4 * gradient * gradient;
        mean[i] = 0.9 * adam.mean[i] + 0.1 * gradient;
        square[i] = 0.999 * (adam.square[i] = fabsf(adam.square[i])) + 0.001 * gradient * gradient;
        weights[i] = adam.weights[i] - 0.25 * mean[i] / (sqrt(square[i]) + 0.125);
    }
    sum_squares(level, &team, &adam);
    expect(adam.squares[0] + adam.squares[1], total);
    adam_step(level, &team, &adam);
    for (int i = 0; i < SIZE; i++)
        expect(adam.weights[i], weights[i]), expect(adam.mean[i], mean[i]), expect(adam.square[i], square[i]);
}

static void check_float_mode(void) {
    static volatile float small = 1e-37f, smaller;
    const uint64_t mode = flush_denormals();
    smaller = small / 100;
    set_float_mode(mode);
    wrong += smaller != 0 || small / 100 == 0;
}

int main(void) {
    const char* names[FASTRL_LEVELS] = {"scalar", "neon", "avx2", "avx512"};
    const int shapes[][DEPTH + 1] = {{4, 64, 64, 2}, {1, 1, 7, 1}, {37, 8, 19, 13}, {113, 5, 16, 33}};
    const int wide[] = {3, 261, WIDEST, 5}, rows[] = {1, 4, 5, 17, 36, 64, 113, 270};
    for (int level = 0; level < FASTRL_LEVELS; level++) {
        if (!runs(level)) continue;
        team_init(&team);
        srand(1), wrong = 0;
        for (int s = 0; s < 4; s++)
            for (int r = 0; r < 8; r++) check_mlp(level, shapes[s], rows[r], (s + r) % 2);
        check_mlp(level, wide, 17, 1), check_mlp(level, wide, 11, 0);
        check_adam(level);
        check_float_mode();
        printf("%s %s\n", names[level], wrong ? "differs" : "agrees");
    }
}
