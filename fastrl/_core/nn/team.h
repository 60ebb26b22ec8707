/* A second thread that takes half of a task. A task's halves write different numbers and do not split a sum,
 * so the result is the same whoever runs them. On busy cores the owner does a half that nobody has begun. */
#ifndef FASTRL_NN_TEAM_H
#define FASTRL_NN_TEAM_H

#include <pthread.h>
#include <sched.h>

#include "simd/denormals.h"
#include "simd/pause.h"

enum { TEAM_IDLE, TEAM_POSTED, TEAM_TAKEN, TEAM_STOPPED };
enum { TEAM_SPINS = 64, TEAM_YIELDS = 128 }; /* between two yields; before sleeping. In all, under 0.5 ms */

/* Does part `part` of `parts`, which is 1 or 2. */
typedef void (*Task)(void* job, int part, int parts);

typedef struct Team {
    int state, sleeping;
    Task task;
    void* job;
    uint64_t float_mode;
    pthread_mutex_t mutex;
    pthread_cond_t wakeup;
} Team;

#define team_load(field) __atomic_load_n(&(field), __ATOMIC_SEQ_CST)
#define team_store(field, value) __atomic_store_n(&(field), value, __ATOMIC_SEQ_CST)

static inline void team_init(Team* team) {
    *team = (Team){.mutex = PTHREAD_MUTEX_INITIALIZER, .wakeup = PTHREAD_COND_INITIALIZER};
}

static inline int team_move(Team* team, int from, int to) {
    return __atomic_compare_exchange_n(&team->state, &from, to, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

static inline void team_post(Team* team, int state) {
    team_store(team->state, state);
    if (team_load(team->sleeping)) {
        pthread_mutex_lock(&team->mutex);
        pthread_cond_signal(&team->wakeup);
        pthread_mutex_unlock(&team->mutex);
    }
}

/* A short while. Returns whether the state is no longer this one. */
static inline int team_outwait(Team* team, int state) {
    for (int spin = 0; spin < TEAM_SPINS; spin++, spin_pause())
        if (team_load(team->state) != state) return 1;
    sched_yield();
    return 0;
}

/* Returns when the whole task is done. `team` may be NULL. */
static inline void team_share(Team* team, Task task, void* job) {
    if (!team) return task(job, 0, 1);
    team->task = task, team->job = job, team->float_mode = float_mode();
    team_post(team, TEAM_POSTED);
    task(job, 0, 2);
    if (team_move(team, TEAM_POSTED, TEAM_IDLE)) return task(job, 1, 2);
    while (!team_outwait(team, TEAM_TAKEN)) {}
}

/* What the second thread does, until TEAM_STOPPED is posted. */
static inline void team_serve(Team* team) {
    for (int yields = 0; team_load(team->state) != TEAM_STOPPED;) {
        if (!team_outwait(team, TEAM_IDLE) && ++yields >= TEAM_YIELDS) {
            pthread_mutex_lock(&team->mutex);
            team_store(team->sleeping, 1);
            if (team_load(team->state) == TEAM_IDLE) pthread_cond_wait(&team->wakeup, &team->mutex);
            team_store(team->sleeping, 0);
            pthread_mutex_unlock(&team->mutex);
            yields = 0;
        }
        if (team_load(team->state) == TEAM_POSTED && team_move(team, TEAM_POSTED, TEAM_TAKEN)) {
            set_float_mode(team->float_mode);
            team->task(team->job, 1, 2);
            team_store(team->state, TEAM_IDLE);
            yields = 0;
        }
    }
}

#endif
