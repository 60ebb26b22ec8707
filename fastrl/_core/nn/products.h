/* Matrix products at one level. */

/* `quad_transpose`, on each Quad of the vectors. */
TARGET FASTRL_INLINE void AT_LEVEL(transpose_quads)(Floats v[4]) {
    const Floats a = floats_zip_low(v[0], v[2]), b = floats_zip_low(v[1], v[3]);
    const Floats c = floats_zip_high(v[0], v[2]), d = floats_zip_high(v[1], v[3]);
    v[0] = floats_zip_low(a, b), v[1] = floats_zip_high(a, b);
    v[2] = floats_zip_low(c, d), v[3] = floats_zip_high(c, d);
}

/* The sum of each of four vectors. */
TARGET FASTRL_INLINE Quad AT_LEVEL(sums_of)(const Floats v[4]) {
    const Floats a = floats_zip_low(v[0], v[2]) + floats_zip_high(v[0], v[2]);
    const Floats b = floats_zip_low(v[1], v[3]) + floats_zip_high(v[1], v[3]);
    return floats_fold(floats_zip_low(a, b) + floats_zip_high(a, b));
}

/* to[j][i] = from[i][j] */
TARGET static void AT_LEVEL(transpose)(const float* from, ptrdiff_t from_stride, ptrdiff_t rows,
                                       ptrdiff_t columns, float* to, ptrdiff_t to_stride) {
    const ptrdiff_t wide_rows = rows & -FLOATS, whole_rows = rows & -4, whole_columns = columns & -4;
    for (ptrdiff_t i = 0; i < wide_rows; i += FLOATS)
        for (ptrdiff_t j = 0; j < whole_columns; j += 4) {
            Floats v[4];
            UNROLLED for (int k = 0; k < 4; k++)
                v[k] = floats_of_quads(from + (i + k) * from_stride + j, 4 * from_stride);
            AT_LEVEL(transpose_quads)(v);
            UNROLLED for (int k = 0; k < 4; k++) floats_at(to + (j + k) * to_stride + i) = v[k];
        }
    for (ptrdiff_t i = wide_rows; i < whole_rows; i += 4)
        for (ptrdiff_t j = 0; j < whole_columns; j += 4) {
            Quad block[4];
            UNROLLED for (int k = 0; k < 4; k++) block[k] = *(const Quad*)(from + (i + k) * from_stride + j);
            quad_transpose(block);
            UNROLLED for (int k = 0; k < 4; k++) *(Quad*)(to + (j + k) * to_stride + i) = block[k];
        }
    for (ptrdiff_t j = whole_columns; j < columns; j++)
        ROLLED for (ptrdiff_t i = 0; i < whole_rows; i++) to[j * to_stride + i] = from[i * from_stride + j];
    for (ptrdiff_t i = whole_rows; i < rows; i++)
        ROLLED for (ptrdiff_t j = 0; j < columns; j++) to[j * to_stride + i] = from[i * from_stride + j];
}

/* A block of c that stays in registers: `rows` by `vectors`, both constants, from row i and column j. */
TARGET FASTRL_INLINE void AT_LEVEL(tile)(const Product* p, ptrdiff_t i, ptrdiff_t j, int rows, int vectors) {
    const ptrdiff_t a_stride = p->a_stride, a_step = p->a_step;
    const ptrdiff_t b_stride = p->b_stride, c_stride = p->c_stride;
    const float *a = p->a + i * a_stride, *b = p->b + j;
    float* c = p->c + i * c_stride + j;
    Floats sums[6][4];
    if (p->accumulate) {
        UNROLLED for (int r = 0; r < rows; r++)
            UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] = floats_at(c + r * c_stride + v * FLOATS);
    } else {
        static const float no_bias[6];
        const float* bias = p->bias ? p->bias + i : no_bias;
        UNROLLED for (int r = 0; r < rows; r++)
            UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] = floats_all(bias[r]);
    }
    for (ptrdiff_t left = p->depth; left > 0; left--, a += a_step, b += b_stride) {
        Floats terms[4];
        UNROLLED for (int v = 0; v < vectors; v++) terms[v] = floats_at(b + v * FLOATS);
        UNROLLED for (int r = 0; r < rows; r++) {
            const Floats factor = floats_all(a[r * a_stride]);
            UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] = floats_fma(factor, terms[v], sums[r][v]);
        }
    }
    const Floats zero = floats_all(0.0f);
    if (p->rectify) {
        UNROLLED for (int r = 0; r < rows; r++)
            UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] = floats_max(zero, sums[r][v]);
    } else if (p->gate) {
        const float* gate = p->gate + i * c_stride + j;
        UNROLLED for (int r = 0; r < rows; r++)
            UNROLLED for (int v = 0; v < vectors; v++) {
                const __typeof__(zero < zero) active = zero < floats_at(gate + r * c_stride + v * FLOATS);
                sums[r][v] = (Floats)(active & (__typeof__(active))sums[r][v]);
            }
    }
    UNROLLED for (int r = 0; r < rows; r++)
        UNROLLED for (int v = 0; v < vectors; v++) floats_at(c + r * c_stride + v * FLOATS) = sums[r][v];
}

/* Whole rows of c, by the widest tiles that leave a quarter of the registers free. */
#define DEFINE_BAND(rows)                                                                               \
    TARGET __attribute__((noinline)) static void AT_LEVEL(band_of_##rows)(const Product* p, ptrdiff_t i) { \
        ptrdiff_t j = 0;                                                                                \
        if (rows * 4 <= REGISTERS * 3 / 4)                                                              \
            for (; j + 4 * FLOATS <= p->columns; j += 4 * FLOATS) AT_LEVEL(tile)(p, i, j, rows, 4);     \
        if (REGISTERS == 32 && j + 3 * FLOATS == p->columns) return AT_LEVEL(tile)(p, i, j, rows, 3);   \
        for (; j + 2 * FLOATS <= p->columns; j += 2 * FLOATS) AT_LEVEL(tile)(p, i, j, rows, 2);         \
        if (j < p->columns) AT_LEVEL(tile)(p, i, j, rows, 1);                                           \
    }
DEFINE_BAND(6)
DEFINE_BAND(4)
DEFINE_BAND(2)
DEFINE_BAND(1)

TARGET static void AT_LEVEL(bands)(const Product* p) {
    for (ptrdiff_t i = 0, left; (left = p->rows - i) > 0;) {
        if (left >= 6 && left != 8) AT_LEVEL(band_of_6)(p, i), i += 6;
        else if (left >= 4) AT_LEVEL(band_of_4)(p, i), i += 4;
        else if (left >= 2) AT_LEVEL(band_of_2)(p, i), i += 2;
        else AT_LEVEL(band_of_1)(p, i), i += 1;
    }
}

/* `columns` is a multiple of FLOATS, and `depth` is positive. An `a` whose terms lie far apart must have
 * adjacent rows and no bias, and goes through `panel`. */
TARGET static void AT_LEVEL(multiply)(const Product* whole, float* panel) {
    for (ptrdiff_t t = 0; t < whole->depth; t += DEPTH_BLOCK) {
        Product part = *whole;
        part.a += t * part.a_step, part.b += t * part.b_stride, part.accumulate |= t > 0;
        part.depth = lesser(DEPTH_BLOCK, whole->depth - t);
        if (t + DEPTH_BLOCK < whole->depth) part.rectify = 0, part.gate = NULL;
        if (part.a_step < FAR_APART) {
            AT_LEVEL(bands)(&part);
            continue;
        }
        for (ptrdiff_t i = 0; i < part.rows; i += PANEL_ROWS) {
            Product near = part;
            near.a = panel, near.a_stride = stride_for(DEPTH_BLOCK), near.a_step = 1;
            near.c += i * near.c_stride, near.rows = lesser(PANEL_ROWS, part.rows - i);
            if (near.gate) near.gate += i * near.c_stride;
            AT_LEVEL(transpose)(part.a + i, part.a_step, part.depth, near.rows, panel, near.a_stride);
            AT_LEVEL(bands)(&near);
        }
    }
}

/* `rows` (a constant) by up to four elements of c, from row i and column j. */
TARGET FASTRL_INLINE void AT_LEVEL(dot_tile)(const Product* p, ptrdiff_t i, ptrdiff_t j, int rows) {
    const ptrdiff_t depth = p->depth, columns = lesser(4, p->columns - j), a_stride = p->a_stride;
    const float *a = p->a + i * a_stride, *b[4];
    UNROLLED for (int k = 0; k < 4; k++) b[k] = p->b + (j + lesser(k, columns - 1)) * p->b_stride;
    Floats sums[2][4] = {0};
    ptrdiff_t whole = 0;
    for (; whole + FLOATS <= depth; whole += FLOATS)
        UNROLLED for (int k = 0; k < 4; k++)
            UNROLLED for (int r = 0; r < rows; r++)
                sums[r][k] =
                    floats_fma(floats_at(a + r * a_stride + whole), floats_at(b[k] + whole), sums[r][k]);
    UNROLLED for (int r = 0; r < rows; r++) {
        Quad result = AT_LEVEL(sums_of)(sums[r]);
        ptrdiff_t t = whole;
        for (; t + 4 <= depth; t += 4) {
            Quad terms[4];
            UNROLLED for (int k = 0; k < 4; k++)
                terms[k] = *(const Quad*)(a + r * a_stride + t) * *(const Quad*)(b[k] + t);
            result += quad_sums(terms);
        }
        ROLLED for (; t < depth; t++)
            result += a[r * a_stride + t] * (Quad){b[0][t], b[1][t], b[2][t], b[3][t]};
        float* c = p->c + (i + r) * p->c_stride + j;
        if (columns == 4 && p->accumulate) *(Quad*)c += result;
        else if (columns == 4) *(Quad*)c = result;
        else UNROLLED for (int k = 0; k < 3; k++)
            if (k < columns) c[k] = p->accumulate ? c[k] + result[k] : result[k];
    }
}

/* The product with b given transposed, as b[j][t], for any sizes. `a_step` is 1 and there is no bias. Each
 * element ends with a sum across lanes, so this is for shapes too thin for `multiply`. */
TARGET static void AT_LEVEL(dots)(const Product* given) {
    const Product p = *given;
    ptrdiff_t i = 0;
    for (; i + 2 <= p.rows; i += 2)
        for (ptrdiff_t j = 0; j < p.columns; j += 4) AT_LEVEL(dot_tile)(&p, i, j, 2);
    if (i < p.rows)
        for (ptrdiff_t j = 0; j < p.columns; j += 4) AT_LEVEL(dot_tile)(&p, i, j, 1);
}
