/* The search's priority queue, its hash table of visit counts and its byte vector. */
#ifndef FASTRL_LEVELS_CONTAINERS_H
#define FASTRL_LEVELS_CONTAINERS_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

typedef struct {
    float cost;
    uint32_t node;
} Entry;

/* A binary heap, cheapest first. Its owner allocates room for every entry that it will hold. */
typedef struct {
    Entry *entries;
    size_t count;
} Queue;

static inline void sift_up(Queue *queue, size_t hole, Entry entry) {
    for (; hole > 0 && queue->entries[(hole - 1) / 2].cost > entry.cost; hole = (hole - 1) / 2)
        queue->entries[hole] = queue->entries[(hole - 1) / 2];
    queue->entries[hole] = entry;
}

static inline void push(Queue *queue, Entry entry) { sift_up(queue, queue->count++, entry); }

/* The hole sinks all the way before the last entry fills it, which avoids a branch miss on each level. */
static inline uint32_t pop(Queue *queue) {
    Entry *entries = queue->entries;
    uint32_t cheapest = entries[0].node;
    size_t hole = 0, count = --queue->count;
    for (size_t child = 1; child < count; hole = child, child = 2 * hole + 1) {
        child += entries[child + 1].cost < entries[child].cost;
        entries[hole] = entries[child];
    }
    sift_up(queue, hole, entries[count]);
    return cheapest;
}

/* How often each key has been seen. A slot holds a key of at most 48 bits above its count. */
typedef struct {
    uint64_t *slots;
    size_t used;
    int bits;
} VisitCounts;

static inline uint64_t *slot_of(const VisitCounts *counts, uint64_t key) {
    size_t mask = ((size_t)1 << counts->bits) - 1, i = key * 0x9E3779B97F4A7C15u >> (64 - counts->bits);
    while (counts->slots[i] && counts->slots[i] >> 16 != key) i = (i + 1) & mask;
    return &counts->slots[i];
}

/* Returns the count before this one. The caller has made room. */
static inline int count_key(VisitCounts *counts, uint64_t key) {
    uint64_t *slot = slot_of(counts, key);
    int before = *slot & UINT16_MAX;
    counts->used += before == 0;
    *slot = key << 16 | (before + (before < UINT16_MAX));
    return before;
}

/* Make room for some hundred more keys. A zeroed VisitCounts is an empty one. */
static inline bool reserve_keys(VisitCounts *counts) {
    size_t size = counts->slots ? (size_t)1 << counts->bits : 0;
    if (2 * counts->used < size) return true;
    VisitCounts grown = {.used = counts->used, .bits = size ? counts->bits + 2 : 12};
    if (!(grown.slots = calloc((size_t)1 << grown.bits, sizeof(uint64_t)))) return false;
    for (size_t i = 0; i < size; i++)
        if (counts->slots[i]) *slot_of(&grown, counts->slots[i] >> 16) = counts->slots[i];
    free(counts->slots);
    *counts = grown;
    return true;
}

static inline void clear_counts(VisitCounts *counts) {
    free(counts->slots);
    *counts = (VisitCounts){0};
}

typedef struct {
    uint8_t *data;
    size_t count, capacity;
    bool out_of_memory;
} Bytes;

static void append(Bytes *bytes, uint8_t value) {
    if (bytes->count == bytes->capacity) {
        size_t capacity = 2 * bytes->capacity + 1024;
        uint8_t *data = realloc(bytes->data, capacity);
        if (!data) {
            bytes->out_of_memory = true;
            return;
        }
        bytes->data = data;
        bytes->capacity = capacity;
    }
    bytes->data[bytes->count++] = value;
}

#endif
