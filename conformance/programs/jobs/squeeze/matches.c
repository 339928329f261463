#include "matches.h"

static uint32_t hash(const uint8_t *bytes) {
    return (bytes[0] | bytes[1] << 8 | bytes[2] << 16) * 2654435761u >> (32 - HASH_BITS);
}

void remember(struct history *history, size_t position) {
    if (history->size - position < SHORTEST) return;
    size_t *latest = &history->latest[hash(history->data + position)];
    history->before[position % WINDOW] = *latest;
    *latest = position + 1;
}

struct match longest_match(const struct history *history, size_t position) {
    struct match best = {0, 0};
    const uint8_t *here = history->data + position;
    size_t left = history->size - position, limit = left < LONGEST ? left : LONGEST;
    if (limit < SHORTEST) return best;

    size_t link = history->latest[hash(here)];
    for (; link && position - link < WINDOW - 1; link = history->before[(link - 1) % WINDOW]) {
        const uint8_t *there = history->data + link - 1;
        size_t length = 0;
        while (length < limit && there[length] == here[length]) length++;
        if (length > best.length) best = (struct match){length, here - there};
    }
    return best;
}
