/* The tiles of one game: what each character means, and the changes that play makes to them. */
#ifndef FASTRL_LEVELS_BOARD_H
#define FASTRL_LEVELS_BOARD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "simd/cpu.h"

enum { MAX_ROWS = 128, MAX_COLUMNS = 65536, SKY = 2 };

/* A tile is a byte of these. */
enum {
    AIR = 0,
    STOPS_SIDEWAYS = 1,
    STOPS_FALL = 2,
    STOPS_RISE = 4,
    SOLID = STOPS_SIDEWAYS | STOPS_FALL | STOPS_RISE,
    LOOSE_COIN = 8,
    BREAKABLE = 16,
    HOLDS_COIN = 32,
    HOLDS_POWER_UP = 64,
    HOLDS_LIFE = 96,
    CONTENTS = 96,
    MUZZLE = 128,
};

typedef enum { NO_PIPE, LIP_LEFT, LIP_RIGHT, SHAFT_LEFT, SHAFT_RIGHT, NARROW, MISSING_PIECE } PipeShape;

/* Edits form a tree, so that a saved game names its tiles with one number: its newest edit. */
typedef struct {
    int32_t previous, cell;
    uint8_t flipped;
} Edit;

typedef struct {
    const uint8_t *text;
    ptrdiff_t row_stride;
    int rows, columns, column_stride;
    int start_column, start_row, exit_column, exit_row;

    /* Columns are decoded as the camera nears them: a game that ends early pays only for what it saw. */
    int decoded;
    uint8_t pipes[MAX_ROWS]; /* the shapes in the busy column decoded last */
    uint8_t *tiles;          /* column by column, each under SKY cells of air */
    uint8_t *spawns;         /* the same layout, in busy columns: whether an enemy comes from the cell */
    uint8_t *busy;           /* for each column, whether it has a spawn point, a pipe or a cannon */

    Edit *edits; /* edit 0 is the untouched level */
    int32_t edit_count, edit_capacity, newest_edit;
    bool out_of_memory;
} Board;

FASTRL_INLINE int cell_of(float coordinate) { return (int)(coordinate / 16); }

static inline uint8_t character_at(const Board *board, int column, int row) {
    bool inside = column >= 0 && column < board->columns && row >= 0 && row < board->rows;
    return inside ? board->text[row * board->row_stride + column] : '-';
}

static inline bool is_floor(uint8_t character) {
    return character && strchr("X#DSQ!C@?U%tT<>[]B", character);
}

static inline bool is_loose_pipe(uint8_t character) { return character == 't' || character == 'T'; }

static int floor_row(const Board *board, int column) {
    int row = board->rows - 1;
    while (row >= 0 && !is_floor(character_at(board, column, row))) row--;
    while (row >= 0 && is_floor(character_at(board, column, row))) row--;
    return row;
}

/* The last `marker` in reading order, or else the floor of `default_column`. */
static void locate(const Board *board, uint8_t marker, int default_column, int *column, int *row) {
    for (*row = board->rows - 1; *row >= 0; --*row) {
        const uint8_t *line = board->text + *row * board->row_stride;
        if (!memchr(line, marker, board->columns)) continue;
        for (*column = board->columns - 1; line[*column] != marker;) --*column;
        return;
    }
    *column = default_column;
    *row = floor_row(board, default_column);
}

static inline PipeShape pipe_shape(const Board *board, int column, int row, PipeShape above, PipeShape left) {
    switch (character_at(board, column, row)) {
    case '<': return LIP_LEFT;
    case '>': return LIP_RIGHT;
    case '[': return SHAFT_LEFT;
    case ']': return SHAFT_RIGHT;
    case 't':
    case 'T': break;
    default: return NO_PIPE;
    }
    bool lone = !is_loose_pipe(character_at(board, column - 1, row)) &&
                !is_loose_pipe(character_at(board, column + 1, row));
    bool right = above == LIP_RIGHT || above == SHAFT_RIGHT || left == LIP_LEFT || left == SHAFT_LEFT;
    bool lower = is_loose_pipe(character_at(board, column, row - 1)) && column > 0 && left != LIP_LEFT;
    if (lone) return right && lower ? MISSING_PIECE : NARROW;
    if (lower) return right ? SHAFT_RIGHT : SHAFT_LEFT;
    return right ? LIP_RIGHT : LIP_LEFT;
}

/* A character's tile, and above that byte what else it is. Pipes and `*` depend on their neighbours. */
enum { ENEMY = 256, CONTEXTUAL = 512 };
static const uint16_t MEANINGS[256] = {
    ['X'] = SOLID, ['#'] = SOLID, ['D'] = SOLID, ['b'] = SOLID, ['B'] = SOLID | MUZZLE,
    ['S'] = SOLID | BREAKABLE, ['%'] = STOPS_FALL, ['o'] = LOOSE_COIN,
    ['Q'] = SOLID | HOLDS_COIN, ['!'] = SOLID | HOLDS_COIN, ['C'] = SOLID | HOLDS_COIN,
    ['@'] = SOLID | HOLDS_POWER_UP, ['?'] = SOLID | HOLDS_POWER_UP, ['U'] = SOLID | HOLDS_POWER_UP,
    ['L'] = SOLID | HOLDS_LIFE, ['1'] = STOPS_RISE | HOLDS_LIFE, ['2'] = STOPS_RISE | HOLDS_COIN,
    ['g'] = ENEMY, ['E'] = ENEMY, ['G'] = ENEMY, ['k'] = ENEMY, ['K'] = ENEMY,
    ['r'] = ENEMY, ['R'] = ENEMY, ['y'] = ENEMY, ['Y'] = ENEMY,
    ['<'] = CONTEXTUAL, ['>'] = CONTEXTUAL, ['['] = CONTEXTUAL, [']'] = CONTEXTUAL,
    ['t'] = CONTEXTUAL, ['T'] = CONTEXTUAL, ['*'] = CONTEXTUAL,
};

static inline bool is_muzzle(const Board *board, int column, int row) {
    return character_at(board, column, row) == '*' && character_at(board, column, row - 1) != '*' &&
           character_at(board, column, row - 2) != '*';
}

FASTRL_INLINE size_t cell_index(const Board *board, int column, int row) {
    return (uint32_t)(column * board->column_stride + row + SKY);
}

/* Pipes, cannons and spawn points, which most columns do without. */
static void decode_busy_column(Board *board, int column) {
    bool after_busy = column > 0 && board->busy[column - 1];
    PipeShape pipe = NO_PIPE;
    for (int row = 0; row < board->rows; row++) {
        size_t cell = cell_index(board, column, row);
        uint8_t character = board->text[row * board->row_stride + column];
        if (MEANINGS[character] & CONTEXTUAL) {
            pipe = pipe_shape(board, column, row, pipe, after_busy ? board->pipes[row] : NO_PIPE);
            if (pipe != MISSING_PIECE) board->tiles[cell] = SOLID | is_muzzle(board, column, row) * MUZZLE;
            board->spawns[cell] = character == 'T' && pipe == LIP_LEFT;
        } else {
            pipe = NO_PIPE;
            board->spawns[cell] = MEANINGS[character] == ENEMY;
        }
        board->pipes[row] = pipe;
    }
}

static void decode_column(Board *board, int column) {
    uint8_t *tiles = board->tiles + cell_index(board, column, 0);
    const uint8_t *text = board->text + column;
    int found = 0;
    memset(tiles - SKY, AIR, SKY);
    for (ptrdiff_t row = 0, rows = board->rows, stride = board->row_stride; row < rows; row++) {
        int meaning = MEANINGS[text[row * stride]];
        tiles[row] = (uint8_t)meaning;
        found |= meaning;
    }
    board->busy[column] = (found & (ENEMY | CONTEXTUAL | MUZZLE)) != 0;
    if (board->busy[column]) decode_busy_column(board, column);
    if (column == board->exit_column) { /* the flagpole clears its cells */
        int top = board->exit_row > 12 ? board->exit_row - 11 : 1;
        for (int row = top; row < board->rows && (row == top || row <= board->exit_row); row++)
            tiles[row] = AIR;
    }
}

FASTRL_INLINE void decode_through(Board *board, int column) {
    while (board->decoded <= column && board->decoded < board->columns)
        decode_column(board, board->decoded++);
}

/* Beyond either side the edge column repeats. */
FASTRL_INLINE int clamp_column(const Board *board, int column) {
    if (__builtin_expect((unsigned)column < (unsigned)board->columns, 1)) return column;
    return column < 0 ? 0 : board->columns - 1;
}

FASTRL_INLINE uint8_t tile_at(const Board *board, int column, int row) {
    row = (unsigned)row < (unsigned)board->rows ? row : -1;
    return board->tiles[cell_index(board, clamp_column(board, column), row)];
}

/* A short cut past the probes: true only if a cell and the two above it, as tall as any body, are air. */
FASTRL_INLINE bool is_clear_upwards(const Board *board, int column, int row) {
    if ((unsigned)row >= (unsigned)board->rows || (unsigned)column >= (unsigned)board->columns) return false;
    const uint8_t *tile = &board->tiles[cell_index(board, column, row)];
    return !(tile[0] | tile[-1] | tile[-2]);
}

static void set_tile(Board *board, int column, int row, uint8_t tile) {
    if (column < 0 || column >= board->columns || row < 0 || row >= board->rows) return;
    if (board->edit_count == board->edit_capacity) {
        Edit *edits = realloc(board->edits, 2 * sizeof(Edit) * board->edit_capacity);
        if (!edits) {
            board->out_of_memory = true;
            return;
        }
        board->edits = edits;
        board->edit_capacity *= 2;
    }
    int32_t cell = cell_index(board, column, row);
    board->edits[board->edit_count] = (Edit){board->newest_edit, cell, board->tiles[cell] ^ tile};
    board->newest_edit = board->edit_count++;
    board->tiles[cell] = tile;
}

/* Make the tiles what they were just after `edit`. A flip is its own inverse and flips commute, so both
 * branches are simply walked up to where they meet. */
FASTRL_INLINE void rewind_board(Board *board, int32_t edit) {
    int32_t from = board->newest_edit, to = edit;
    while (from != to) {
        int32_t *later = from > to ? &from : &to;
        const Edit *step = &board->edits[*later];
        board->tiles[step->cell] ^= step->flipped;
        *later = step->previous;
    }
    board->newest_edit = edit;
}

/* Keep the tiles as they are, with no way back. */
static inline void forget_edits(Board *board) {
    board->edit_count = 1;
    board->newest_edit = 0;
}

/* `text` has to outlive the board. Call close_board whether or not this succeeds. */
static bool open_board(Board *board, const uint8_t *text, int rows, int columns, ptrdiff_t row_stride) {
    size_t cells = (size_t)(rows + SKY) * columns;
    *board = (Board){.text = text, .row_stride = row_stride, .rows = rows, .columns = columns};
    board->column_stride = rows + SKY;
    locate(board, 'M', 0, &board->start_column, &board->start_row);
    locate(board, 'F', columns - 1, &board->exit_column, &board->exit_row);
    board->edit_capacity = 64;
    board->edits = malloc(sizeof(Edit) * board->edit_capacity);
    board->tiles = malloc(cells);
    board->spawns = malloc(cells);
    board->busy = malloc(columns);
    forget_edits(board);
    return board->edits && board->tiles && board->spawns && board->busy;
}

static void close_board(Board *board) {
    free(board->edits);
    free(board->tiles);
    free(board->spawns);
    free(board->busy);
}

#endif
