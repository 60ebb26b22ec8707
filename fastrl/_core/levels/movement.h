/* Moving through tiles, along one axis at a time. Everything here is inlined for each kind of mover. */
#ifndef FASTRL_LEVELS_MOVEMENT_H
#define FASTRL_LEVELS_MOVEMENT_H

#include "blocks.h"

typedef enum { AS_BODY, AS_MARIO, AS_SHELL, AS_LEDGE_SHY } Mover;

/* Whether the tile at a point has one of the bits in `stops`. The mover's own cell is never looked at. */
FASTRL_INLINE bool probe(Game *game, Mover mover, Motion from, float x, float y, uint8_t stops) {
    int column = cell_of(x), row = cell_of(y);
    uint8_t tile = tile_at(&game->board, column, row);
    if (!(tile & (mover == AS_MARIO ? stops | LOOSE_COIN : stops))) return false;
    if (column == cell_of(from.x) && row == cell_of(from.y)) return false;
    if (mover == AS_MARIO && tile & LOOSE_COIN) {
        collect_coin(game, column, row);
        return false;
    }
    if (mover == AS_MARIO && stops == STOPS_RISE) strike(game, column, row, game->state.mario.mode != SMALL);
    return true;
}

FASTRL_INLINE bool probe_side(Game *game, Mover mover, Motion from, float x, float y) {
    bool hit = probe(game, mover, from, x, y, STOPS_SIDEWAYS);
    if (hit && mover == AS_SHELL) strike(game, cell_of(x), cell_of(y), true);
    return hit;
}

FASTRL_INLINE bool probe_ceiling(Game *game, Mover mover, Motion from, float y) {
    return probe(game, mover, from, from.x, y, STOPS_RISE) ||
           probe(game, mover, from, from.x - HALF_WIDTH, y, STOPS_RISE) ||
           probe(game, mover, from, from.x + HALF_WIDTH, y, STOPS_RISE);
}

FASTRL_INLINE bool probe_feet(Game *game, Mover mover, Motion from, float y, uint8_t stops) {
    return probe(game, mover, from, from.x - HALF_WIDTH, y, stops) ||
           probe(game, mover, from, from.x + HALF_WIDTH, y, stops);
}

/* Take the next piece, of at most 8 pixels, off the distance that is left. */
FASTRL_INLINE float take_piece(float *distance) {
    float piece = *distance < 8 ? *distance : 8;
    piece = piece > -8 ? piece : -8;
    *distance -= piece;
    return piece;
}

/* Move sideways by one piece. Returns whether a wall, or a ledge for those who mind it, was in the way. */
FASTRL_INLINE bool slide(Game *game, Mover mover, Motion *at, float height, float piece) {
    Motion from = *at;
    float front = from.x + piece + copysignf(HALF_WIDTH, piece);
    bool hit = false;
    if (!is_clear_upwards(&game->board, cell_of(front), cell_of(from.y))) {
        hit |= probe_side(game, mover, from, front, from.y - height);
        hit |= probe_side(game, mover, from, front, from.y - height / 2);
        hit |= probe_side(game, mover, from, front, from.y);
    }
    if (mover == AS_LEDGE_SHY)
        hit |= !(tile_at(&game->board, cell_of(front), (int)(from.y / 16 + 1)) & STOPS_FALL);
    if (hit) {
        at->x = piece > 0 ? 16 * (int)((from.x + HALF_WIDTH) / 16 + 1) - HALF_WIDTH - 1
                          : 16 * cell_of(from.x - HALF_WIDTH) + HALF_WIDTH;
        at->vx = 0;
    } else {
        at->x = from.x + piece;
    }
    return hit;
}

/* Move by vx. Returns whether that was blocked. */
FASTRL_INLINE bool move_sideways(Game *game, Mover mover, Motion *at, float height) {
    for (float distance = at->vx; distance != 0;)
        if (slide(game, mover, at, height, take_piece(&distance))) return true;
    return false;
}

/* Move by `distance`. Returns whether the mover landed, which leaves its vy as it is. */
FASTRL_INLINE bool move_vertically(Game *game, Mover mover, Motion *at, float height, float distance) {
    Motion from = *at;
    while (distance > 0) {
        float y = from.y + take_piece(&distance);
        if (probe_feet(game, mover, from, y, STOPS_SIDEWAYS) ||
            probe_feet(game, mover, from, y + 1, STOPS_FALL)) {
            at->y = 16 * (int)((mover == AS_MARIO ? from.y - 1 : from.y) / 16 + 1) - 1;
            return true;
        }
        at->y = from.y = y;
    }
    while (distance < 0) {
        float y = from.y + take_piece(&distance);
        if (probe_ceiling(game, mover, from, y - height)) {
            at->y = 16 * cell_of(from.y - height) + height;
            at->vy = 0;
            if (mover == AS_MARIO) game->state.mario.jump_counter = 0;
            return false;
        }
        at->y = from.y = y;
    }
    return false;
}

#endif
