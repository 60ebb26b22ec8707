/* The slots of a ring that several processes write and read at once, with no lock that one could die holding.
 *
 * The word before each row is its stamp. A writer retires a slot by swapping its own negative number for the
 * stamp, fills the row, and publishes it under a positive stamp that the slot never had. A reader compares
 * the stamp before and after its copy. The clock passes a slot only once that is retired, and whoever finds
 * it retired moves the clock on. So each slot that the clock has passed is published or held by a writer.
 *
 * A writer has a seat, which says what it holds, and locks the seat's byte of a file for as long as it lives.
 * The slot of a dead writer is taken over in its turn. That of a stopped one is passed by, since it may go on. */
#ifndef FASTRL_SLOTS_H
#define FASTRL_SLOTS_H

#include <stdint.h>

#include "buffers/copy.h"
#include "buffers/locks.h"
#include "rng.h"

enum { SEATS = 1024, FIRST_SEAT_BYTE = 2, STAMP_BYTES = 8 };

typedef struct {
    uint64_t turns;   /* since the last clear; under FIFO, the next is that of slot turns % capacity */
    uint64_t earlier; /* rows that a reservoir was offered beyond those */
    uint64_t base;    /* a stamp is base + turn + 1 */
    uint64_t writers; /* that ever took a seat */
    uint64_t seats;   /* that were ever taken */
} Clock;

typedef struct {
    int64_t writer; /* -(1 + seat + SEATS * the writers before it) */
    uint64_t slot;  /* 1 + the one that it holds or is about to, or 0 */
} Seat;

typedef struct {
    char *rows;
    intptr_t stride;
    uint64_t capacity;
    int reservoir;
    Clock *clock;
    Seat *seats;
    int locks; /* the file, opened for this handle alone */
    /* Of a handle that writes: */
    Seat *seat;
    int64_t writer, next_stamp;
    uint64_t salt; /* odd; keeps writers with one seed from choosing the same slots of a reservoir */
    uint64_t turn; /* of its last row */
} Slots;

#define LOAD(word) __atomic_load_n(word, __ATOMIC_ACQUIRE)
#define STORE(word, value) __atomic_store_n(word, value, __ATOMIC_RELEASE)
#define SWAP(word, from, to) __sync_bool_compare_and_swap(word, from, to)

static inline int64_t *stamp_of(const Slots *s, uint64_t slot) {
    return (int64_t *)(s->rows + slot * s->stride - STAMP_BYTES);
}

static inline uint64_t turns_of(const Slots *s) { return LOAD(&s->clock->turns) & (UINT64_MAX >> 2); }

static inline intptr_t seats_in_use(const Slots *s) {
    const uint64_t seats = LOAD(&s->clock->seats);
    return seats < SEATS ? (intptr_t)seats : SEATS;
}

/* Whether another handle has the seat, and lives. */
static inline int is_occupied(const Slots *s, intptr_t seat) {
    return lock_on_byte(s->locks, FIRST_SEAT_BYTE + seat) != F_UNLCK;
}

static inline int is_alive(const Slots *s, int64_t writer) {
    const intptr_t seat = (intptr_t)(~(uint64_t)writer % SEATS);
    return LOAD(&s->seats[seat].writer) == writer && is_occupied(s, seat);
}

/* The slot that the seat's writer holds, or -1. */
static inline intptr_t slot_held(const Slots *s, intptr_t seat) {
    const uint64_t slot = LOAD(&s->seats[seat].slot) - 1;
    return slot < s->capacity && LOAD(stamp_of(s, slot)) == LOAD(&s->seats[seat].writer) ? (intptr_t)slot : -1;
}

/* The caller has locked the seat's byte. */
static inline void take_seat(Slots *s, intptr_t seat) {
    const uint64_t before = __sync_fetch_and_add(&s->clock->writers, 1) & (UINT64_MAX >> 12);
    for (uint64_t seats; (seats = LOAD(&s->clock->seats)) <= (uint64_t)seat;) SWAP(&s->clock->seats, seats, seat + 1);
    s->seat = s->seats + seat, s->writer = ~(int64_t)(seat + SEATS * before);
    s->salt = 1 + 2 * before * 0x9E3779B97F4A7C15;
    STORE(&s->seat->slot, 0);
    STORE(&s->seat->writer, s->writer);
}

static inline int retire(Slots *s, uint64_t slot, int64_t stamp) {
    const int64_t in_turn = (int64_t)((LOAD(&s->clock->base) + s->turn) & (UINT64_MAX >> 2));
    s->next_stamp = (int64_t)((uint64_t)(stamp > in_turn ? stamp : in_turn) + 1);
    STORE(&s->seat->slot, slot + 1);
    return SWAP(stamp_of(s, slot), stamp, s->writer);
}

/* Count one more row, and retire the slot for it. Returns that, or -1 for a row that is not kept: a reservoir
 * rejects it, or living writers hold all that it could have, and so count as having overwritten it. */
static inline intptr_t retire_next(Slots *s, Rng *rng) {
    for (uint64_t passed = 0; passed <= s->capacity;) {
        const uint64_t word = LOAD(&s->clock->turns), turn = s->turn = word & (UINT64_MAX >> 2);
        if (s->reservoir && turn >= s->capacity) {
            if (!SWAP(&s->clock->turns, word, turn + 1)) continue;
            const uint64_t offered = turn + 1 + (LOAD(&s->clock->earlier) & (UINT64_MAX >> 2));
            const uint64_t slot = (uint64_t)((unsigned __int128)(rng_next(rng) * s->salt) * offered >> 64);
            while (slot < s->capacity) {
                const int64_t stamp = LOAD(stamp_of(s, slot));
                if (stamp < 0 && is_alive(s, stamp)) break;
                if (retire(s, slot, stamp)) return (intptr_t)slot;
            }
            return -1;
        }
        const uint64_t slot = turn % s->capacity;
        const int64_t stamp = LOAD(stamp_of(s, slot));
        if (LOAD(&s->clock->turns) != word) continue; /* or the stamp may be that of this very turn */
        if (stamp < 0 && is_alive(s, stamp)) {
            passed += SWAP(&s->clock->turns, word, turn + 1);
        } else if (retire(s, slot, stamp)) {
            SWAP(&s->clock->turns, word, turn + 1);
            return (intptr_t)slot;
        }
    }
    return -1;
}

static inline void publish(Slots *s, intptr_t slot) {
    STORE(stamp_of(s, slot), s->next_stamp);
    STORE(&s->seat->slot, 0);
}

/* Start again at this turn. A row that is being added meanwhile falls on one side or the other. */
static inline void set_clock(Slots *s, uint64_t turns, uint64_t earlier) {
    __sync_fetch_and_add(&s->clock->base, turns_of(s));
    STORE(&s->clock->earlier, earlier);
    STORE(&s->clock->turns, turns);
}

FASTRL_INLINE const int64_t *stamp_in(Gather g, intptr_t i) {
    return (const int64_t *)(g.rows + g.slots[i] * g.stride - STAMP_BYTES);
}

/* `gather_rows`, which also gives each row's stamp, or 0 if its copy may be torn. Returns how many may be. */
static inline intptr_t gather_whole(const Slots *s, const int64_t *slots, intptr_t count, const Column *columns,
                                    char *const *arrays, intptr_t width, int64_t *stamps) {
    const Gather g = {s->rows, s->stride, slots, count, columns, arrays, width};
    const intptr_t filled = (intptr_t)(turns_of(s) < s->capacity ? turns_of(s) : s->capacity);
    if (NARROW_ROW < g.stride && g.stride <= LONG_ROW && g.stride * filled <= HUGE_STORAGE) { /* as `gather_wide` */
        for (intptr_t i = -BLOCK; i < count; i++) {
            if (i + BLOCK < count) prefetch_bytes((const char *)stamp_in(g, i + BLOCK), 1);
            if (0 <= i + SOON) prefetch_row(g, i + SOON, g.stride - STAMP_BYTES);
            if (0 <= i) stamps[i] = LOAD(stamp_in(g, i)), read_row(g, i);
        }
    } else { /* these loads also look up all the pages at once */
        for (intptr_t i = 0; i < count; i++) stamps[i] = __atomic_load_n(stamp_in(g, i), __ATOMIC_RELAXED);
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
        gather_rows(g.rows, g.stride, filled, slots, count, columns, arrays, width);
    }
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    intptr_t torn = 0;
    for (intptr_t i = 0; i < count; i++)
        if (stamps[i] <= 0 || stamps[i] != __atomic_load_n(stamp_in(g, i), __ATOMIC_RELAXED)) stamps[i] = 0, torn++;
    return torn;
}

#undef LOAD
#undef STORE
#undef SWAP
#endif
