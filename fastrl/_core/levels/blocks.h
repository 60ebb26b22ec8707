/* Coins, and what a block does when it is struck. */
#ifndef FASTRL_LEVELS_BLOCKS_H
#define FASTRL_LEVELS_BLOCKS_H

#include "game.h"

static void gain_coin(State *state) {
    if (state->status != LOSE && ++state->coins % 100 == 0) state->lives++;
}

static void collect_coin(Game *game, int column, int row) {
    gain_coin(&game->state);
    set_tile(&game->board, column, row, AIR);
}

/* What happens in the cell above a struck block. */
static void jolt(Game *game, int column, int row) {
    State *state = &game->state;
    if (tile_at(&game->board, column, row) & LOOSE_COIN) collect_coin(game, column, row);
    for (Body *body = state->bodies; body < state->bodies + state->count; body++) {
        float half_width = body->kind == PIRANHA ? 2 : HALF_WIDTH;
        bool over = body->at.x + half_width > 16 * column && body->at.x - half_width < 16 * column + 16;
        if (!body->alive || !over || cell_of(body->at.y - 1) != row) continue;
        if (is_walker(body) || body->kind == PIRANHA) {
            remove_body(game, body);
        } else if (body->kind == SHELL || is_mushroom(body)) {
            body->at.vy = -10;
            body->facing = -state->mario.facing;
        }
    }
}

static void strike(Game *game, int column, int row, bool breaks_bricks) {
    State *state = &game->state;
    uint8_t tile = tile_at(&game->board, column, row), contents = tile & CONTENTS;
    if (!contents && !(tile & BREAKABLE)) return;
    jolt(game, column, row - 1);
    if (contents) {
        set_tile(&game->board, column, row, SOLID);
        state->reshaped += (tile & SOLID) != SOLID;
        Kind item = contents == HOLDS_LIFE       ? LIFE_MUSHROOM
                    : state->mario.mode == SMALL ? MUSHROOM
                                                 : FIRE_FLOWER;
        if (contents == HOLDS_COIN)
            gain_coin(state);
        else
            create(game, new_body(item, 16 * column + 9, 16 * row + 8, 1));
    } else if (breaks_bricks) {
        set_tile(&game->board, column, row, AIR);
        state->reshaped++;
    }
}

#endif
