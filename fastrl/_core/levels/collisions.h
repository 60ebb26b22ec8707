/* Bodies meeting Mario, shells and fireballs. */
#ifndef FASTRL_LEVELS_COLLISIONS_H
#define FASTRL_LEVELS_COLLISIONS_H

#include "bodies.h"
#include "mario.h"

FASTRL_INLINE bool overlap(Motion at, float height, const Body *body, float reach) {
    float dy = at.y - body->at.y;
    return fabsf(at.x - body->at.x) < reach && dy > -height_of(body) && dy < height;
}

static void stomp_walker(Game *game, Body *body) {
    bounce_off(game, body);
    if (body->winged) {
        body->winged = false;
        body->at.vy = 0;
        return;
    }
    remove_body(game, body);
    game->state.kills[STOMP_KILL]++;
    if (body->kind != GOOMBA) {
        Body shell = new_body(SHELL, body->at.x, body->at.y, 0);
        shell.at.vy = -5;
        shell.origin = body->origin;
        create(game, shell);
    }
}

static void touch_shell(Game *game, Body *shell, bool stomp) {
    Mario *mario = &game->state.mario;
    if (stomp) bounce_off(game, shell);
    if (shell->facing == 0) {
        shell->facing = mario->facing;
        mario->shield = 1;
    } else if (stomp) {
        shell->at.vx = shell->facing = 0;
    } else {
        hurt(&game->state);
    }
}

static void touch(Game *game, Body *body) {
    const Mario *mario = &game->state.mario;
    bool stomp =
        mario->at.vy > 0 && mario->at.y - body->at.y <= 0 && !(mario->grounded && mario->was_grounded);
    if (body->kind == SHELL) {
        touch_shell(game, body, stomp);
    } else if (!is_enemy(body)) {
        pick_up(&game->state, body->kind);
        remove_body(game, body);
    } else if (!stomp || body->kind == SPIKY || body->kind == PIRANHA) {
        hurt(&game->state);
    } else if (body->kind == BULLET) {
        bounce_off(game, body);
        remove_body(game, body);
    } else {
        stomp_walker(game, body);
    }
}

FASTRL_INLINE void meet_mario(Game *game, Body *body) {
    const Mario *mario = &game->state.mario;
    if (fabsf(mario->at.x - body->at.x) >= 16) return;
    float reach = is_walker(body) ? 12 : body->kind == PIRANHA ? 8 : 16;
    if (overlap(mario->at, mario->height, body, reach) && body->alive && body->kind != FIREBALL)
        touch(game, body);
}

static void hit_with_shell(Game *game, Body *shell) {
    State *state = &game->state;
    for (Body *target = state->bodies; shell->alive && target < state->bodies + state->count; target++) {
        bool vulnerable = is_enemy(target) || target->kind == SHELL;
        if (target == shell || !target->alive || !vulnerable || !overlap(shell->at, 12, target, 16)) continue;
        remove_body(game, target);
        if (target->kind == SHELL) remove_body(game, shell);
        state->kills[SHELL_KILL]++;
    }
}

static void hit_with_fireball(Game *game, Body *fireball) {
    State *state = &game->state;
    for (Body *target = state->bodies; fireball->alive && target < state->bodies + state->count; target++) {
        bool in_the_way = is_enemy(target) || target->kind == SHELL;
        if (!target->alive || !in_the_way || !overlap(fireball->at, 8, target, 16)) continue;
        remove_body(game, fireball);
        if (target->kind == SHELL) {
            if (target->facing == 0) remove_body(game, target);
        } else if (target->kind != SPIKY && target->kind != BULLET) {
            remove_body(game, target);
            state->kills[FIRE_KILL]++;
        }
    }
}

FASTRL_INLINE void collide(Game *game) {
    Body *first = game->state.bodies, *end = first + game->state.count;
    for (Body *body = first; body < end; body++) meet_mario(game, body);
    for (Body *body = first; game->shells_armed && body < end; body++)
        if (body->armed) hit_with_shell(game, body);
    for (Body *body = first; game->fireballs && body < end; body++)
        if (body->kind == FIREBALL) hit_with_fireball(game, body);
    for (Body *body = game->newborn; body < game->newborn + game->newborn_count; body++)
        if (body->kind == FIREBALL) hit_with_fireball(game, body);
}

#endif
