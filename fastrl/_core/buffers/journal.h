/* An undo log, in which a step's changes to a mapped file count all together or not at all.
 *
 * The writer calls `remember` before it overwrites anything, and `forget` when the step is complete. If it dies
 * in between, the next process puts the old bytes back. A killed process has carried out its stores up to some
 * point and none after it, so only the compiler must be kept from reordering them. */
#ifndef FASTRL_JOURNAL_H
#define FASTRL_JOURNAL_H

#include <stdint.h>
#include <string.h>

enum { MOST_ARRAYS = 32, ENTRY_BYTES = 24 }; /* an entry has at most that many beside the old bytes */

typedef struct {
    char *start;
    int64_t nbytes, offset; /* in the file */
} MappedArray;

typedef struct {
    int64_t *words; /* the number of words in use; then for each entry its offset, its length and the bytes */
    int64_t length;
    int count;
    MappedArray arrays[MOST_ARRAYS];
} Journal;

static inline void set_words_in_use(Journal *journal, int64_t used) {
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    __atomic_store_n(journal->words, used, __ATOMIC_RELAXED);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

__attribute__((noinline, unused)) static void add_entry_to(Journal *journal, const char *bytes, int64_t nbytes) {
    const int64_t used = journal->words[0], words = 2 + (nbytes + 7) / 8;
    if (used < 0 || used > journal->length - 1 - words) return; /* only if the file was overwritten */
    for (const MappedArray *array = journal->arrays; array < journal->arrays + journal->count; array++) {
        if ((uintptr_t)bytes - (uintptr_t)array->start >= (uintptr_t)array->nbytes) continue;
        int64_t *entry = journal->words + 1 + used;
        entry[0] = array->offset + (bytes - array->start), entry[1] = nbytes;
        memcpy(entry + 2, bytes, nbytes);
        set_words_in_use(journal, used + words);
        return;
    }
}

/* `journal` is NULL for a buffer that needs none. */
static inline void remember(Journal *journal, const void *bytes, int64_t nbytes) {
    if (__builtin_expect(journal != NULL, 0) && nbytes) add_entry_to(journal, (const char *)bytes, nbytes);
}

static inline void forget(Journal *journal) { set_words_in_use(journal, 0); }

#endif
