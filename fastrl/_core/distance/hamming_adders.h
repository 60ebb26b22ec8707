/* Hamming tiles where no instruction counts bits. Compiled once for each level.
 *
 * Carry-save adders reduce the mismatches of a run of eight words to one word of eights, and only its bits
 * are counted: the Harley-Seal method. */
#ifndef FASTRL_HAMMING_ADDERS_H
#define FASTRL_HAMMING_ADDERS_H

enum { RUN = 8 };

/* A patch is the pairs that are in the registers at once: its rows, each against its vectors of ys. */
#define PATCH_ROWS (LANES == GROUP ? 4 : 1)
#define PATCH_VECTORS (LANES == GROUP ? 1 : 2)
#define PATCH (PATCH_ROWS * PATCH_VECTORS)
#define EACH_IN_PATCH for (int k = 0; k < PATCH; k++)
#define PATCH_ROW(k) ((k) / PATCH_VECTORS)
#define PATCH_COLUMN(k) ((k) % PATCH_VECTORS * LANES)

#endif

/* So far it has counted 8 * eights, and the bits of `digits`, which weigh 1, 2 and 4. */
typedef struct {
    Words digits[3][PATCH], eights[PATCH];
    const uint64_t *x, *y;
    double* out;
} AT_LEVEL(Patch);

FASTRL_INLINE TARGET void AT_LEVEL(compare_word)(const uint64_t* x, const uint64_t* y, ptrdiff_t planes,
                                                 Words differ[PATCH]) {
    EACH_IN_PATCH differ[k] = words_load(y + PATCH_COLUMN(k)) ^ words_all(x[PATCH_ROW(k)]);
    for (ptrdiff_t at = GROUP; at < planes * GROUP; at += GROUP) EACH_IN_PATCH {
            differ[k] =
                words_or_xor(differ[k], words_load(y + at + PATCH_COLUMN(k)), words_all(x[at + PATCH_ROW(k)]));
        }
}

/* Adds `a` and `b` to `digit`, and leaves the carry in `a`. */
FASTRL_INLINE TARGET void AT_LEVEL(add_bits)(Words digit[PATCH], Words a[PATCH], const Words b[PATCH]) {
    EACH_IN_PATCH {
        Words sum = words_xor3(digit[k], a[k], b[k]);
        a[k] = words_carry(digit[k], a[k], b[k], sum);
        digit[k] = sum;
    }
}

FASTRL_INLINE TARGET void AT_LEVEL(add_run)(AT_LEVEL(Patch) * restrict patch, ptrdiff_t at, ptrdiff_t planes) {
    const uint64_t *x = patch->x + at, *y = patch->y + at;
    const ptrdiff_t word = planes * GROUP;
    Words ones[PATCH], twos[2][PATCH], fours[2][PATCH];
    __asm__("" : "+r"(x), "+r"(y)); /* or GCC keeps a pointer on the stack for each load */
#pragma GCC unroll 2
    for (int half = 0; half < 2; half++) {
#pragma GCC unroll 2
        for (int quarter = 0; quarter < 2; quarter++, x += 2 * word, y += 2 * word) {
            AT_LEVEL(compare_word)(x, y, planes, twos[quarter]);
            AT_LEVEL(compare_word)(x + word, y + word, planes, ones);
            AT_LEVEL(add_bits)(patch->digits[0], twos[quarter], ones);
        }
        AT_LEVEL(add_bits)(patch->digits[1], twos[0], twos[1]);
        EACH_IN_PATCH fours[half][k] = twos[0][k];
    }
    AT_LEVEL(add_bits)(patch->digits[2], fours[0], fours[1]);
    EACH_IN_PATCH patch->eights[k] += words_look_up_bits(fours[0][k]);
}

/* Adds the words from `at` to `end`, which are too few for a run, and stores the distances. */
FASTRL_INLINE TARGET void AT_LEVEL(finish_patch)(const AT_LEVEL(Patch) * patch, ptrdiff_t at, ptrdiff_t end,
                                                 ptrdiff_t planes) {
    Words total[PATCH], differ[PATCH];
    EACH_IN_PATCH total[k] = at ? patch->eights[k] : words_all(0);
    for (int digit = 2; at && digit >= 0; digit--)
        EACH_IN_PATCH total[k] += total[k] + words_look_up_bits(patch->digits[digit][k]);
    for (; at < end; at += planes * GROUP) {
        AT_LEVEL(compare_word)(patch->x + at, patch->y + at, planes, differ);
        EACH_IN_PATCH total[k] += words_look_up_bits(differ[k]);
    }
    EACH_IN_PATCH {
        reals_store(patch->out + PATCH_ROW(k) * TILE_COLUMNS + PATCH_COLUMN(k), words_to_reals(total[k]));
    }
}

/* All patches take a run before any takes the next, so that its words are in the first cache for most. */
FASTRL_INLINE TARGET void AT_LEVEL(count_patches)(AT_LEVEL(Patch) * patches, ptrdiff_t count, ptrdiff_t end,
                                                  ptrdiff_t planes) {
    const ptrdiff_t run = RUN * planes * GROUP;
    ptrdiff_t at = 0;
    for (; at + run <= end; at += run)
        for (ptrdiff_t n = 0; n < count; n++) AT_LEVEL(add_run)(patches + n, at, planes);
    for (ptrdiff_t n = 0; n < count; n++) AT_LEVEL(finish_patch)(patches + n, at, end, planes);
}

static TARGET void AT_LEVEL(hamming_tile_by_adders)(const Packed* xs, const Packed* ys, Tile* tile) {
    AT_LEVEL(Patch) patches[GROUP * TILE_COLUMNS / (PATCH * LANES)];
    for (ptrdiff_t first = 0; first < tile->rows; first += GROUP) {
        ptrdiff_t count = 0;
        for (ptrdiff_t column = 0; column < tile->columns; column += PATCH_VECTORS * LANES) {
            const ptrdiff_t rows = smaller(wanted_rows(tile, column + PATCH_VECTORS * LANES), first + GROUP);
            for (ptrdiff_t row = first; row < rows; row += PATCH_ROWS) {
                AT_LEVEL(Patch)* patch = patches + count++;
                patch->x = (const uint64_t*)xs->data + packed_offset(xs, tile->x + row);
                patch->y = (const uint64_t*)ys->data + packed_offset(ys, tile->y + column);
                patch->out = &tile->distances[row][column];
                if (xs->values < RUN * xs->planes) continue;
                EACH_IN_PATCH {
                    patch->digits[0][k] = patch->digits[1][k] = patch->digits[2][k] = words_all(0);
                    patch->eights[k] = words_all(0);
                }
            }
        }
        /* With a constant number of planes, a run is straight code. */
#define COUNT(planes) AT_LEVEL(count_patches)(patches, count, xs->values * GROUP, planes)
        switch (xs->planes) {
            case 1: COUNT(1); break;
            case 2: COUNT(2); break;
            case 3: COUNT(3); break;
            case 4: COUNT(4); break;
            case 5: COUNT(5); break;
            case 6: COUNT(6); break;
            case 7: COUNT(7); break;
            case 8: COUNT(8); break;
            default: COUNT(xs->planes);
        }
#undef COUNT
    }
}
