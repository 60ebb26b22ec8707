/* One frame of the game, phase by phase. */
#ifndef FASTRL_LEVELS_FRAME_H
#define FASTRL_LEVELS_FRAME_H

#include "collisions.h"
#include "spawning.h"

enum { FRAME_MS = 30, CULLING_MARGIN = 64 };

FASTRL_INLINE float camera(float position, int cells) {
    float edge = position - SCREEN / 2;
    if (edge + SCREEN > 16 * cells) edge = 16 * cells - SCREEN;
    return edge < 0 ? 0 : edge;
}

/* Remove what has left the screen or fallen out, and count the fireballs that remain. */
FASTRL_INLINE void cull(Game *game, float camera_x) {
    State *state = &game->state;
    float left = camera_x - CULLING_MARGIN, right = camera_x + SCREEN + CULLING_MARGIN;
    float bottom = 16 * game->board.rows + 32;
    int fireballs = 0;
    for (Body *body = state->bodies; body < state->bodies + state->count; body++) {
        if ((body->at.x < left) | (body->at.x > right) | (body->at.y > bottom)) {
            remove_body(game, body);
            state->kills[FALL_KILL] += is_enemy(body) && body->at.y > SCREEN + 32;
        } else {
            fireballs += body->kind == FIREBALL;
        }
    }
    game->fireballs = fireballs;
    if (state->mario.at.y > bottom) fall_out(game);
}

/* The newborn go to the front of the list, and the removed leave it. */
static void update_list(Game *game) {
    State *state = &game->state;
    int count = 0;
    for (int i = 0; i < game->newborn_count; i++)
        if (game->newborn[i].alive) game->newborn[count++] = game->newborn[i];
    for (int i = 0; i < state->count; i++)
        if (state->bodies[i].alive) game->newborn[count++] = state->bodies[i];
    memcpy(state->bodies, game->newborn, count * sizeof(Body));
    state->count = count;
    game->newborn_count = 0;
    game->list_changed = false;
}

static void play_frame(Game *game, int buttons) {
    State *state = &game->state;
    if (state->status != RUNNING) return;
    if (state->freeze > 0) {
        state->freeze--;
        return;
    }
    if ((state->clock -= FRAME_MS) <= 0) {
        state->status = TIME_OUT;
        return;
    }
    state->ticks++;

    float camera_x = camera(state->mario.at.x, game->board.columns);
    float camera_y = 16 * game->board.rows > SCREEN ? camera(state->mario.at.y, game->board.rows) : 0;
    decode_through(&game->board, cell_of(camera_x + SCREEN + CULLING_MARGIN) + 2); /* as probes reach */
    cull(game, camera_x);
    spawn_around(game, camera_x, camera_y);

    game->shells_armed = false;
    for (Body *body = state->bodies, *end = body + state->count; body < end; body++)
        if (body->alive) step_body(game, body);
    if (state->status == RUNNING) step_mario(game, buttons);
    collide(game);
    if (game->list_changed) update_list(game);
}

static inline int32_t standard_clock(const Board *board) {
    return 1000 * (board->rows * (board->columns + 1) / 50 + 2);
}

/* Put Mario at the start of an open board, and play the opening frame, in which no button is held. */
static void start_game(Game *game, int mode, int32_t lives, int32_t clock) {
    State *state = &game->state;
    memset(state, 0, offsetof(State, bodies));
    Motion start = {16 * game->board.start_column + 8, 16 * game->board.start_row + 15, 0, 0};
    state->mario = (Mario){.at = start, .facing = 1, .mode = mode, .height = 12};
    state->window = (Window){0, -1, 0, -1};
    state->lives = lives;
    state->clock = clock;
    game->newborn_count = 0;
    game->list_changed = game->overcrowded = false;
    play_frame(game, 0);
}

#endif
