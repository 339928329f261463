/* A tenant that has taken over its personality, and sends one service what is nearly right.
 *
 * Each helper takes a seed. Its streams may not survive, so it keeps its counts of steps in a file. */
#include "fuzz_services/fuzz.h"

_Thread_local uint64_t chance;

void repeat(const char *seed, long steps, bool (*step)(void)) {
    int report = OK(open("/folder/steps", O_WRONLY | O_CREAT | O_TRUNC, 0666));
    long counts[2] = {0}, end = nanoseconds(CLOCK_MONOTONIC) + 2 * SECOND;
    chance = strtoull(seed, NULL, 0);
    while (counts[0] < steps) {
        counts[1] += step();
        if (++counts[0] % (steps / 10)) continue;
        (void)!pwrite(report, counts, sizeof counts, 0);
        if (nanoseconds(CLOCK_MONOTONIC) > end) break;
    }
}

struct session_entry await_session(const char *name) {
    for (;; usleep(1000)) {
        struct session_entry entries[8];
        GRANTED(KERNEL(MemoryRead, grant("sessions"), 0, entries, sizeof entries));
        for (int i = 0; i < COUNT(entries); i++)
            if (entries[i].session && !strncmp(entries[i].name, name, sizeof entries[i].name)) return entries[i];
    }
}

char *map_whole(long memory) {
    long info[2];
    GRANTED(KERNEL(MemoryInfo, memory, info));
    struct map_request request = {1L << 41, info[0], memory, 0, READ_WRITE, MAP_IS_SHARED, 0};
    return (char *)GRANTED(KERNEL(SpaceMap, 0, &request));
}
