/* The search's actions, its duplicate detection and its cost function.
 *
 * It prefers to be far to the right, fast and early. A penalty grows with each tile's visit count, so at an
 * obstacle it soon stops refining one failed jump and backtracks to other routes. */
#ifndef FASTRL_LEVELS_STRATEGY_H
#define FASTRL_LEVELS_STRATEGY_H

#include "containers.h"
#include "frame.h"

enum { MOVE_FRAMES = 3, LONGEST_FALL = 100 };

/* Costs, in pixels of progress. */
#define COST_OF_A_TICK 3.0f
#define WORTH_OF_SPEED 4.0f
#define COST_OF_A_VISIT 150.0f
#define VISIT_DISCOUNT_FOR_SPEED 11.0f /* long jumps are worth many tries */
#define COST_OF_WAITING 200.0f

/* Whether one more frame of running would take his heel off the ground. */
FASTRL_INLINE bool at_ledge(const Game *game) {
    Motion at = game->state.mario.at;
    float heel = at.x + at.vx + (at.vx > 0 ? 1.2f - HALF_WIDTH : HALF_WIDTH - 1.2f);
    return !(tile_at(&game->board, cell_of(heel), cell_of(at.y + 1)) & STOPS_FALL);
}

/* Hold the buttons of `move` for a few frames, or until Mario lands or has his last chance to jump. JUMP is
 * pressed only on frames when it has an effect, which releases it in time for the next jump. Returns whether
 * there was such a frame. */
FASTRL_INLINE bool make_move(Game *game, int move, Bytes *recording) {
    const State *state = &game->state;
    const Mario *mario = &state->mario;
    bool could_jump = false;
    for (int frame = 0; frame < MOVE_FRAMES && state->status == RUNNING; frame++) {
        bool can_jump = mario->jump_counter > 0 || (mario->grounded && mario->jump_ready);
        int buttons = can_jump ? move : move & ~JUMP;
        could_jump |= can_jump;
        do {
            play_frame(game, buttons);
            if (recording) append(recording, buttons);
        } while (state->freeze > 0 && state->status == RUNNING);
        if (mario->grounded && (!mario->was_grounded || at_ledge(game))) break;
    }
    return could_jump;
}

/* End a failed game on the ground or in the pit, rather than in mid-air. */
static void let_fall(Game *game, Bytes *recording) {
    const State *state = &game->state;
    for (int frame = 0; frame < LONGEST_FALL && state->status == RUNNING && !state->mario.grounded; frame++) {
        play_frame(game, 0);
        append(recording, 0);
    }
}

FASTRL_INLINE bool is_doomed(const Game *game) {
    const Mario *mario = &game->state.mario;
    return mario->at.y > 16 * game->board.rows - 8 && mario->at.vy > 0 && !mario->grounded &&
           !game->state.lives;
}

static inline bool enemy_is_near(const State *state) {
    for (const Body *body = state->bodies; body < state->bodies + state->count; body++)
        if (is_enemy(body) && fabsf(body->at.x - state->mario.at.x) < 48) return true;
    return false;
}

/* How near the piranha in Mario's way is to hiding, from 0 to 3. At each stage the ground is new to him. */
FASTRL_INLINE int piranha_phase(const State *state) {
    for (const Body *body = state->bodies; body < state->bodies + state->count; body++) {
        float ahead = body->at.x - state->mario.at.x;
        if (body->kind == PIRANHA && ahead > -8 && ahead < 64)
            return body->facing > 0 ? 3 : body->timer > 26 ? 2 : body->timer > 13;
    }
    return 0;
}

/* Add the low `bits` of a value to a key. Values that wrap round belong to games far apart. */
FASTRL_INLINE uint64_t with(uint64_t key, int bits, int value) {
    return key << bits | (value & ((1 << bits) - 1));
}

FASTRL_INLINE uint64_t place_key(const State *state, float width, float height, float speed_step) {
    const Motion *at = &state->mario.at;
    uint64_t key = with(0, 15, (int)(at->x * (1 / width)));
    key = with(key, 9, (int)((at->y + 256) * (1 / height)));
    key = with(key, 4, (int)((at->vx + 12 + speed_step / 2) * (1 / speed_step)));
    return with(with(key, 2, state->mario.mode), 4, state->reshaped);
}

FASTRL_INLINE int jump_phase(const Mario *mario) {
    if (mario->grounded) return mario->jump_ready;
    return mario->jump_counter ? 2 + mario->jump_counter / 3 : 5 + (int)((mario->at.vy + 16) / 4);
}

/* Count the game as seen, and give its cost; or return false if one much like it was seen before. Near an
 * enemy the time counts too, so that the player can wait for it to pass. */
FASTRL_INLINE bool score_state(const State *state, VisitCounts *seen, VisitCounts *visits, float *cost) {
    const Mario *mario = &state->mario;
    int piranha = piranha_phase(state);
    uint64_t key = with(with(place_key(state, 3, 6, 2), 4, jump_phase(mario)), 2, piranha);
    *cost = COST_OF_A_TICK * state->ticks - mario->at.x - WORTH_OF_SPEED * mario->at.vx;
    if (count_key(seen, with(key, 8, 0))) {
        if (!enemy_is_near(state) || count_key(seen, with(key, 8, state->ticks / 6 | 128))) return false;
        *cost += COST_OF_WAITING;
    }
    int earlier = count_key(visits, with(with(place_key(state, 16, 16, 6), 1, mario->grounded), 2, piranha));
    float visit = COST_OF_A_VISIT - (mario->at.vx > 0 ? VISIT_DISCOUNT_FOR_SPEED * mario->at.vx : 0);
    *cost += sqrtf(earlier) * (mario->grounded ? visit / 2 : visit); /* every route begins on the ground */
    return true;
}

#endif
