/* How enemies, shells, items and fireballs move. */
#ifndef FASTRL_LEVELS_BODIES_H
#define FASTRL_LEVELS_BODIES_H

#include "movement.h"

/* Returns whether it was blocked, and so turned round. */
FASTRL_INLINE bool advance(Game *game, Mover mover, Body *body, float speed) {
    body->at.vx = body->facing * speed;
    bool blocked = speed <= 8 ? slide(game, mover, &body->at, height_of(body), body->at.vx)
                              : move_sideways(game, mover, &body->at, height_of(body));
    if (blocked) body->facing = -body->facing;
    return blocked;
}

FASTRL_INLINE void fall(Game *game, Body *body) {
    Motion at = body->at;
    bool resting = body->grounded && at.vy > 0 && at.y > 0; /* then ground under its middle settles it */
    if (resting && tile_at(&game->board, cell_of(at.x), cell_of(at.y) + 1) & STOPS_FALL) return;
    body->grounded = move_vertically(game, AS_BODY, &body->at, height_of(body), at.vy);
}

FASTRL_INLINE void drag(Body *body, float factor, float gravity) {
    if (!body->grounded)
        body->at.vy = body->at.vy * factor + gravity;
    else if (fabsf(body->at.vy) > RESTING_SPEED)
        body->at.vy *= factor;
}

/* Mushrooms too, once they are out of their block. */
FASTRL_INLINE void step_walker(Game *game, Body *body) {
    if (body->kind == RED_KOOPA && body->grounded)
        advance(game, AS_LEDGE_SHY, body, 1.75f);
    else
        advance(game, AS_BODY, body, 1.75f);
    fall(game, body);
    if (body->winged) {
        drag(body, 0.95f, 0.6f);
        if (body->grounded) body->at.vy = -10;
    } else {
        drag(body, 0.85f, 2);
    }
}

static void step_shell(Game *game, Body *body) {
    if (fabsf(body->at.vx) > 2) body->facing = body->at.vx > 0 ? 1 : -1; /* so a jolt does not turn it */
    body->armed = body->facing != 0;
    game->shells_armed |= body->armed;
    advance(game, AS_SHELL, body, 11);
    fall(game, body);
    drag(body, 0.85f, 2);
    body->at.vx *= 0.89f;
}

static void step_fireball(Game *game, Body *body) {
    if (advance(game, AS_BODY, body, 8)) remove_body(game, body);
    fall(game, body);
    if (body->grounded) body->at.vy = -10;
    drag(body, 0.95f, 1.5f);
}

FASTRL_INLINE float piranha_home(int row) { return 16 * row + 18; }

FASTRL_INLINE void step_piranha(Game *game, Body *body) {
    float home = piranha_home(body->origin % MAX_ROWS);
    bool rising = body->facing < 0;
    if (rising ? home - body->at.y > 20 : body->at.y >= home) {
        body->at.y = rising ? home - 20 : home;
        if (body->timer <= 40) body->timer++;
        if (body->timer > 40 && (rising || (int)fabsf(game->state.mario.at.x - body->at.x) > 24)) {
            body->timer = 0;
            body->facing = -body->facing;
        }
    }
    body->at.y += body->facing;
}

/* Returns whether it is still coming out of its block. */
FASTRL_INLINE bool rise(Body *body, int steps) {
    if (body->timer == steps) return false;
    body->timer++;
    body->at.y--;
    return true;
}

FASTRL_INLINE void step_body(Game *game, Body *body) {
    if (is_walker(body) || (is_mushroom(body) && !rise(body, 9)))
        step_walker(game, body);
    else if (body->kind == PIRANHA)
        step_piranha(game, body);
    else if (body->kind == BULLET)
        body->at.x += 4 * body->facing;
    else if (body->kind == SHELL)
        step_shell(game, body);
    else if (body->kind == FIRE_FLOWER)
        rise(body, 8);
    else if (body->kind == FIREBALL)
        step_fireball(game, body);
}

/* A new body takes its first step at once. */
static void create(Game *game, Body body) {
    if (game->state.count + game->newborn_count == MAX_BODIES) {
        game->overcrowded = true;
        return;
    }
    Body *newborn = &game->newborn[game->newborn_count++];
    *newborn = body;
    game->list_changed = true;
    step_body(game, newborn);
}

#endif
