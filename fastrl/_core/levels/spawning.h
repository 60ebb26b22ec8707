/* Enemies appear as the camera reaches them, and cannons fire. */
#ifndef FASTRL_LEVELS_SPAWNING_H
#define FASTRL_LEVELS_SPAWNING_H

#include "bodies.h"

enum { SCREEN = 256, TICKS_PER_SHOT = 100 };

static inline bool in_window(Window window, int column, int row) {
    return column >= window.left && column <= window.right && row >= window.top && row <= window.bottom;
}

static void spawn(Game *game, uint8_t character, int column, int row, int side) {
    int32_t origin = column * MAX_ROWS + row;
    for (int i = 0; i < game->state.count; i++)
        if (game->state.bodies[i].origin == origin) return;
    Body body = new_body(GOOMBA, 16 * column + 8, 16 * row + 15, side ? side : 1);
    switch (character) {
    case 'k': case 'K': body.kind = GREEN_KOOPA; break;
    case 'r': case 'R': body.kind = RED_KOOPA; break;
    case 'y': case 'Y': body.kind = SPIKY; break;
    case 'T': body = new_body(PIRANHA, 16 * column + 17, piranha_home(row) - 5, -1); break;
    }
    body.winged = character == 'G' || character == 'K' || character == 'R' || character == 'Y';
    body.origin = origin;
    create(game, body);
}

static void spawn_in_column(Game *game, Window window, int column, bool firing) {
    const Board *board = &game->board;
    float middle = 16 * column + 8, mario_x = game->state.mario.at.x;
    int side = middle > mario_x + 16 ? -1 : middle < mario_x - 16 ? 1 : 0;
    bool inside = column >= 0 && column < board->columns;
    for (int row = window.top < 0 ? 0 : window.top; row <= window.bottom && row < board->rows; row++) {
        if (inside && board->spawns[cell_index(board, column, row)] &&
            !in_window(game->state.window, column, row))
            spawn(game, character_at(board, column, row), column, row, side);
        if (firing && side && tile_at(board, column, row) & MUZZLE)
            create(game, new_body(BULLET, middle + 8 * side, 16 * row + 15, side));
    }
}

FASTRL_INLINE void spawn_around(Game *game, float camera_x, float camera_y) {
    Window before = game->state.window;
    Window window = {
        cell_of(camera_x) - 1,
        cell_of(camera_x + SCREEN) + 1,
        cell_of(camera_y) - 1,
        cell_of(camera_y + SCREEN) + 1,
    };
    bool firing = game->state.ticks % TICKS_PER_SHOT == 0;
    int first = window.left, last = window.right;
    if (!firing && window.top == before.top && window.bottom == before.bottom) { /* only new columns matter */
        if (first >= before.left && first <= before.right) first = before.right + 1;
        if (last >= before.left && last <= before.right) last = before.left - 1;
    }
    for (int column = first; column <= last; column++)
        if (game->board.busy[clamp_column(&game->board, column)])
            spawn_in_column(game, window, column, firing);
    game->state.window = window;
}

#endif
