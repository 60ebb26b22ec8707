/* Mario: his step, his bounce, and what he gains and loses. */
#ifndef FASTRL_LEVELS_MARIO_H
#define FASTRL_LEVELS_MARIO_H

#include "movement.h"

enum { FREEZE_FRAMES = 9 };
#define JUMP_SPEED (-1.9f)

FASTRL_INLINE void jump(Game *game, bool held) {
    Mario *mario = &game->state.mario;
    if (!held) {
        mario->jump_counter = 0;
    } else if (mario->grounded && mario->jump_ready) {
        mario->jump_counter = 7;
        mario->at.vy = 7 * JUMP_SPEED;
        probe_ceiling(game, AS_MARIO, mario->at, mario->at.y - 4 - mario->height); /* only to strike it */
    } else if (mario->jump_counter > 0) {
        mario->at.vy = mario->jump_counter-- * JUMP_SPEED;
    }
}

FASTRL_INLINE void steer(Mario *mario, int buttons) {
    static const float thrusts[2][2] = {{0, 0.6f}, {0, 1.2f}}; /* tables and sums avoid branch misses */
    bool left = buttons & LEFT, right = buttons & RIGHT, run = buttons & RUN;
    if (mario->ducking) return;
    mario->at.vx = mario->at.vx - thrusts[run][left] + thrusts[run][right];
    mario->facing = right - (left & !right) + mario->facing * !(left | right);
}

FASTRL_INLINE void shoot(Game *game, bool held) {
    Mario *mario = &game->state.mario;
    if (mario->mode == FIRE && held && mario->shot_ready && game->fireballs < 2) {
        Body fireball = new_body(FIREBALL, mario->at.x + 6 * mario->facing, mario->at.y - 20, mario->facing);
        fireball.at.vy = 4;
        create(game, fireball);
    }
    mario->shot_ready = !held;
}

FASTRL_INLINE void stop_at_the_ends(Game *game) {
    Motion *at = &game->state.mario.at;
    if (at->x < 0) at->x = at->vx = 0;
    if (at->x > 16 * game->board.exit_column) {
        at->x = 16 * game->board.exit_column;
        at->vx = 0;
        game->state.status = WIN;
    }
}

FASTRL_INLINE void slow_down(Mario *mario) {
    if (mario->grounded && mario->at.vy < RESTING_SPEED) {
        mario->drags_held += mario->drags_held < UINT16_MAX;
    } else {
        mario->drags_held = 0;
        mario->at.vy *= 0.85f;
    }
    mario->at.vx *= 0.89f;
    if (!mario->grounded) mario->at.vy += 3;
}

/* His vy with the drag that was held back applied after all. */
static inline float exact_vy(const Mario *mario) {
    float vy = mario->at.vy;
    for (int frame = 0; mario->grounded && frame < mario->drags_held; frame++) vy *= 0.85f;
    return vy;
}

FASTRL_INLINE void step_mario(Game *game, int buttons) {
    Mario *mario = &game->state.mario;
    if (mario->shield > 0) mario->shield--;
    mario->was_grounded = mario->grounded;
    if (mario->grounded) mario->ducking = buttons & DOWN && mario->mode != SMALL;
    mario->height = mario->mode != SMALL && !mario->ducking ? 24 : 12;
    if (fabsf(mario->at.vx) > 2) mario->facing = mario->at.vx > 0 ? 1 : -1;
    jump(game, buttons & JUMP);
    steer(mario, buttons);
    shoot(game, buttons & RUN);
    mario->jump_ready = mario->grounded && !(buttons & JUMP);
    if (fabsf(mario->at.vx) < 0.5f) mario->at.vx = 0;
    move_sideways(game, AS_MARIO, &mario->at, mario->height);
    mario->grounded = move_vertically(game, AS_MARIO, &mario->at, mario->height, mario->at.vy);
    stop_at_the_ends(game);
    slow_down(mario);
}

static void bounce_off(Game *game, const Body *body) {
    Mario *mario = &game->state.mario;
    if (game->state.status == LOSE) return;
    move_vertically(game, AS_MARIO, &mario->at, mario->height,
                    body->at.y - height_of(body) / 2 - mario->at.y);
    mario->jump_counter = 8;
    mario->at.vy = 8 * JUMP_SPEED;
    mario->grounded = false;
    mario->shield = 1;
}

static void pick_up(State *state, Kind item) {
    int mode = item == MUSHROOM ? LARGE : FIRE;
    if (state->status == LOSE) return;
    if (item == LIFE_MUSHROOM) {
        state->lives++;
    } else if (state->mario.mode < mode) {
        state->mario.mode = mode;
        state->freeze = FREEZE_FRAMES;
    } else {
        gain_coin(state);
    }
}

static void hurt(State *state) {
    Mario *mario = &state->mario;
    if (mario->shield > 0 || state->status == LOSE) return;
    if (mario->mode != SMALL) {
        mario->mode--;
    } else if (state->lives > 0) {
        state->lives--;
    } else {
        state->status = LOSE; /* even if he has just won */
        return;
    }
    state->freeze = FREEZE_FRAMES;
    mario->shield = 32;
}

/* Put him back on the nearest floor to his left, if there is one in the lower rows. */
static bool put_back(const Board *board, Motion *at) {
    for (int column = cell_of(at->x); column >= 0; column--)
        for (int row = board->rows - 2; row >= 8; row--)
            if (is_floor(character_at(board, column, row + 1)) &&
                !is_floor(character_at(board, column, row))) {
                at->x = 16 * column + 8;
                at->y = 16 * row;
                return true;
            }
    return false;
}

static void fall_out(Game *game) {
    State *state = &game->state;
    if (state->lives == 0) {
        state->status = LOSE;
        return;
    }
    state->mario.mode = SMALL;
    if (state->mario.shield == 0) {
        state->lives--;
        state->freeze = FREEZE_FRAMES;
    }
    state->mario.shield = 72;
    if (!put_back(&game->board, &state->mario.at)) state->status = LOSE;
}

#endif
