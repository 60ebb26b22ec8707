/* What a value network sees of a state's candidates. Their features are few, so one level serves all. */

/* The mean of each column of `x`, and then the maximum of each. `rows` is positive. */
static inline void summarize(const float* x, ptrdiff_t rows, ptrdiff_t columns, float* out) {
    for (ptrdiff_t j = 0; j < columns && columns < 4; j++) {
        float sum = 0, most = x[j];
        for (ptrdiff_t at = j; at < rows * columns; at += columns)
            sum += x[at], most = x[at] > most ? x[at] : most;
        out[j] = sum / rows, out[columns + j] = most;
    }
    for (ptrdiff_t next = 0; next < columns && columns >= 4; next += 4) {
        const ptrdiff_t j = lesser(next, columns - 4); /* the last four may overlap those before */
        Quad sum = {0}, most = *(const Quad*)(x + j);
        for (ptrdiff_t i = 0; i < rows; i++) {
            const Quad row = *(const Quad*)(x + i * columns + j);
            sum += row, most = quad_choose(row > most, row, most);
        }
        *(Quad*)(out + j) = sum / (float)rows, *(Quad*)(out + columns + j) = most;
    }
}
