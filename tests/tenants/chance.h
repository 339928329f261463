/* The fuzzers' random choices. Each thread's follow from the seed that it gives `chance`. */
#pragma once
#include "../linux/harness.h"

extern _Thread_local uint64_t chance;

/* SplitMix64, for which any seed is good. */
static inline uint64_t any_word(void) {
    uint64_t word = chance += 0x9e3779b97f4a7c15;
    word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9;
    word = (word ^ word >> 27) * 0x94d049bb133111eb;
    return word ^ word >> 31;
}

static inline long below(uint64_t limit) { return any_word() % limit; }
static inline bool one_in(long times) { return !below(times); }

/* Each bit of the mask is set one time in four. */
static inline long some_of(long mask) { return mask & any_word() & any_word(); }

/* Every choice is evaluated. */
#define ONE_OF(...) ({ \
    long choices_[] = {__VA_ARGS__}; \
    choices_[below(COUNT(choices_))]; \
})

static inline const char *one_text(const char *const *texts, int count) { return texts[below(count)]; }
#define ONE_TEXT(...) one_text((const char *[]){__VA_ARGS__}, COUNT(((const char *[]){__VA_ARGS__})))

/* A number near which arithmetic and limits go wrong. */
static inline long edge(void) {
    uint64_t base = one_in(2) ? 1UL << below(64) : (uint64_t)ONE_OF(0, 0, 1L << 31, 1L << 32, LONG_MIN);
    return base + ONE_OF(0, 0, -1, -1, 1, -PAGE, below(17) - 8);
}

/* Changes one field of what would have been valid. */
static inline void spoil(void *bytes, long size) {
    long width = 1 << below(4), value = one_in(4) ? (long)any_word() : one_in(3) ? below(64) : edge();
    if (size >= width) memcpy((char *)bytes + below(size / width) * width, &value, width);
}

static inline void fill_at_random(void *bytes, long size) {
    for (long at = 0; at < size; at++) ((char *)bytes)[at] = any_word();
}
