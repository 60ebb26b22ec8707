/* What a game consists of.
 *
 * A position is the middle of a body's feet, in pixels, with y growing downwards; a tile is 16 pixels square.
 * Recorded games replay bit for bit, so all arithmetic is in float and the order of operations matters. */
#ifndef FASTRL_LEVELS_GAME_H
#define FASTRL_LEVELS_GAME_H

#include <math.h>

#include "board.h"

enum { LEFT = 1, RIGHT = 2, DOWN = 4, RUN = 8, JUMP = 16 };
enum { RUNNING, WIN, LOSE, TIME_OUT };
enum { SMALL, LARGE, FIRE };
enum { STOMP_KILL, FIRE_KILL, SHELL_KILL, FALL_KILL, KILL_CAUSES };
enum { MAX_BODIES = 1024, NO_ORIGIN = -1, HALF_WIDTH = 4 };

/* The walkers come first, then the other enemies. */
typedef enum {
    GOOMBA, GREEN_KOOPA, RED_KOOPA, SPIKY,
    PIRANHA, BULLET,
    SHELL, MUSHROOM, LIFE_MUSHROOM, FIRE_FLOWER, FIREBALL
} Kind;

/* Drag shrinks a resting body's vy for ever, yet only a positive vy keeps it grounded. It is held here, clear
 * of subnormal numbers, which are slow, and which some libraries make the processor flush to zero. */
#define RESTING_SPEED 1e-30f

typedef struct {
    float x, y, vx, vy;
} Motion;

typedef struct {
    Motion at;
    int32_t origin; /* the cell of its spawn point */
    uint8_t kind;
    int8_t facing; /* for a piranha, -1 is up */
    uint8_t timer; /* an item's steps of rising, or a piranha's of waiting */
    bool alive, grounded, winged, armed;
} Body;

typedef struct {
    Motion at;
    int8_t facing;
    uint8_t mode, height, jump_counter, shield;
    bool grounded, was_grounded, ducking, jump_ready, shot_ready;
    uint16_t drags_held; /* frames for which vy has been held at RESTING_SPEED */
} Mario;

typedef struct {
    int32_t left, right;
    int16_t top, bottom;
} Window;

/* All that changes from frame to frame. Its first state_size() bytes are a saved game. */
typedef struct {
    Mario mario;
    Window window; /* the cells that could spawn on the latest tick */
    int32_t clock, ticks, coins, lives, kills[KILL_CAUSES];
    int32_t newest_edit;
    uint8_t status, freeze;
    uint16_t reshaped; /* how often a block has appeared or been broken */
    int32_t count;
    Body bodies[MAX_BODIES];
} State;

typedef struct {
    Board board;
    State state;
    int fireballs;       /* alive at the start of this frame */
    bool shells_armed;   /* in this frame */
    bool list_changed;   /* whether this frame created or removed a body */
    bool overcrowded;    /* a body found no room, so no result holds; load_game leaves this set */
    int newborn_count;
    Body newborn[MAX_BODIES]; /* created in this frame, and not in the list until it ends */
} Game;

FASTRL_INLINE bool is_walker(const Body *body) { return body->kind <= SPIKY; }

FASTRL_INLINE bool is_enemy(const Body *body) { return body->kind <= BULLET; }

FASTRL_INLINE bool is_mushroom(const Body *body) {
    return body->kind == MUSHROOM || body->kind == LIFE_MUSHROOM;
}

FASTRL_INLINE float height_of(const Body *body) {
    static const float heights[] = {
        [GOOMBA] = 12, [GREEN_KOOPA] = 24, [RED_KOOPA] = 24, [SPIKY] = 12, [PIRANHA] = 12, [BULLET] = 12,
        [SHELL] = 12, [MUSHROOM] = 12, [LIFE_MUSHROOM] = 12, [FIRE_FLOWER] = 12, [FIREBALL] = 8,
    };
    return heights[body->kind];
}

FASTRL_INLINE Body new_body(Kind kind, float x, float y, int facing) {
    return (Body){.at = {x, y, 0, 0}, .origin = NO_ORIGIN, .kind = kind, .facing = facing, .alive = true};
}

FASTRL_INLINE void remove_body(Game *game, Body *body) {
    body->alive = false;
    game->list_changed = true;
}

/* In bodies.h. A step can strike a block, whose item takes a step of its own. */
static void create(Game *game, Body body);

FASTRL_INLINE size_t state_size(const State *state) {
    return offsetof(State, bodies) + state->count * sizeof(Body);
}

FASTRL_INLINE void save_game(Game *game, void *saved) {
    game->state.newest_edit = game->board.newest_edit;
    memcpy(saved, &game->state, state_size(&game->state));
}

FASTRL_INLINE void load_game(Game *game, const void *saved) {
    State *state = &game->state;
    memcpy(state, saved, offsetof(State, bodies));
    memcpy(state->bodies, (const char *)saved + offsetof(State, bodies), state->count * sizeof(Body));
    rewind_board(&game->board, state->newest_edit);
}

#endif
