/* Finds earlier copies of the bytes at a position, through chains of equal hashes. */
#pragma once
#include <stddef.h>
#include <stdint.h>

enum { SHORTEST = 3, LONGEST = 257, WINDOW = 1 << 15, HASH_BITS = 14 };

struct history {
    const uint8_t *data;
    size_t size;
    /* These hold positions plus one, so that zero ends a chain. */
    size_t latest[1 << HASH_BITS], before[WINDOW];
};

struct match {
    size_t length, distance;
};

void remember(struct history *history, size_t position);
struct match longest_match(const struct history *history, size_t position);
