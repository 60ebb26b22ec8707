/* The player: a best-first search over saved games, for buttons that win.
 *
 * The budget counts the moves tried since Mario last reached a new column. So the effort spent on an obstacle
 * does not depend on the level's width, and nothing depends on the clock or the machine. */
#ifndef FASTRL_LEVELS_SEARCH_H
#define FASTRL_LEVELS_SEARCH_H

#include "strategy.h"

enum { SEARCHING, SOLVED, OUT_OF_OPTIONS, OUT_OF_BUDGET, OUT_OF_MEMORY };
enum {
    MAX_BUDGET = 2000000,
    BODIES_PER_MOVE = 32, /* a move among this many bodies counts as one more */
    BYTES_PER_MOVE = 640,
    SMALLEST_ARENA = 12 << 20,
    MOVES_KEPT = 200, /* of the best path, when the arena is full */
    ROOT = 0,
};

/* A move from the node at an offset in the arena. A node is the Step that led to it, then the saved game. */
typedef struct {
    uint32_t from, move;
} Step;

typedef struct {
    Game *game;
    int64_t budget, spent;
    char *arena;
    size_t used, capacity;
    Queue open;
    VisitCounts seen, visits;
    Step best; /* to the furthest x so far; no move if that is the start */
    float furthest;
    bool pruned;
    Bytes buttons; /* from the start to the root, and in the end all of them */
    Bytes path;
} Search;

FASTRL_INLINE uint32_t add_node(Search *search, Step step, float cost) {
    uint32_t node = search->used;
    memcpy(search->arena + node, &step, sizeof(Step));
    save_game(search->game, search->arena + node + sizeof(Step));
    search->used += sizeof(Step) + state_size(&search->game->state);
    push(&search->open, (Entry){cost, node});
    return node;
}

FASTRL_INLINE void load_node(Search *search, uint32_t node) {
    load_game(search->game, search->arena + node + sizeof(Step));
}

static inline bool has_memory(Search *search) {
    return reserve_keys(&search->seen) && reserve_keys(&search->visits) &&
           !search->game->board.out_of_memory && !search->buttons.out_of_memory &&
           !search->path.out_of_memory;
}

/* Start a new tree at the game as it stands. */
static void reset_tree(Search *search) {
    search->used = search->open.count = 0;
    clear_counts(&search->seen);
    clear_counts(&search->visits);
    forget_edits(&search->game->board);
    add_node(search, (Step){ROOT, 0}, -INFINITY);
}

/* Play and record the moves from the root to `node`, but leave the last `kept` in `path`, last move first. */
static void follow_path(Search *search, uint32_t node, size_t kept) {
    Bytes *path = &search->path;
    path->count = 0;
    for (Step step; node != ROOT; node = step.from) {
        memcpy(&step, search->arena + node, sizeof(Step));
        append(path, step.move);
    }
    load_node(search, ROOT);
    while (path->count > kept) make_move(search->game, path->data[--path->count], &search->buttons);
}

/* Memory is bounded: when it runs out, the tree is pruned to the end of the best path. */
static void prune_tree(Search *search) {
    follow_path(search, search->best.from, MOVES_KEPT);
    reset_tree(search);
    uint32_t node = ROOT;
    while (search->path.count > 0 && has_memory(search)) {
        Step step = {node, search->path.data[--search->path.count]};
        float cost;
        make_move(search->game, step.move, NULL);
        score_state(&search->game->state, &search->seen, &search->visits, &cost);
        node = add_node(search, step, cost);
    }
    search->best.from = node;
    search->pruned = true;
}

/* Returns whether Mario could have jumped during the move. */
FASTRL_INLINE bool try_step(Search *search, Step step) {
    Game *game = search->game;
    const State *state = &game->state;
    load_node(search, step.from);
    bool could_jump = make_move(game, step.move, NULL);
    search->spent += 1 + state->count / BODIES_PER_MOVE;
    Motion at = state->mario.at;
    if (state->status == WIN || (at.x > search->furthest && at.y < 16 * game->board.rows)) {
        if (cell_of(at.x) > cell_of(search->furthest)) search->spent = 0;
        search->furthest = at.x;
        search->best = step;
    }
    float cost;
    if (state->status == RUNNING && !is_doomed(game) &&
        score_state(state, &search->seen, &search->visits, &cost))
        add_node(search, step, cost);
    return could_jump;
}

/* Returns whether a move from the node wins. */
static inline bool expand(Search *search, uint32_t node) {
    static const int runs[] = {RIGHT | RUN, LEFT | RUN};
    for (int i = 0; i < 2; i++)
        for (int move = runs[i];; move |= JUMP) {
            bool could_jump = try_step(search, (Step){node, move});
            if (search->game->state.status == WIN) return true;
            if (move & JUMP || !could_jump) break;
        }
    return false;
}

static int finish_search(Search *search, int outcome) {
    follow_path(search, search->best.from, 0);
    if (search->best.move) make_move(search->game, search->best.move, &search->buttons);
    let_fall(search->game, &search->buttons);
    return has_memory(search) ? outcome : OUT_OF_MEMORY;
}

/* Expand at most `nodes` nodes. Unless that gives SEARCHING, `buttons` is the win or the best attempt. */
static int run_search(Search *search, int nodes) {
    if (search->game->state.status == WIN) return SOLVED; /* he starts at the exit */
    while (nodes-- > 0) {
        if (search->spent >= search->budget) return finish_search(search, OUT_OF_BUDGET);
        if (search->capacity - search->used < 4 * (sizeof(Step) + sizeof(State))) prune_tree(search);
        if (!has_memory(search)) return OUT_OF_MEMORY;
        if (!search->open.count)
            return finish_search(search, search->pruned ? OUT_OF_BUDGET : OUT_OF_OPTIONS);
        if (expand(search, pop(&search->open))) return finish_search(search, SOLVED);
    }
    return SEARCHING;
}

/* The tick of the last saved game on the best path that has Mario left of `x`, or 0 if there is none. */
static int32_t last_tick_before(Search *search, float x) {
    for (uint32_t node = search->best.from;;) {
        load_node(search, node);
        if (search->game->state.mario.at.x < x) return search->game->state.ticks;
        if (node == ROOT) return 0;
        memcpy(&node, search->arena + node + offsetof(Step, from), sizeof(node));
    }
}

/* Search from the game as it stands. Call close_search whether or not this succeeds. */
static bool open_search(Search *search, Game *game, int64_t budget) {
    size_t capacity = budget * BYTES_PER_MOVE > SMALLEST_ARENA ? budget * BYTES_PER_MOVE : SMALLEST_ARENA;
    *search =
        (Search){.game = game, .budget = budget, .capacity = capacity, .furthest = game->state.mario.at.x};
    search->arena = malloc(capacity);
    search->open.entries = malloc(capacity / offsetof(State, bodies) * sizeof(Entry));
    if (!search->arena || !search->open.entries) return false;
    reset_tree(search);
    return true;
}

static void close_search(Search *search) {
    free(search->arena);
    free(search->open.entries);
    free(search->buttons.data);
    free(search->path.data);
    clear_counts(&search->seen);
    clear_counts(&search->visits);
}

#endif
