/* sieve ROUNDS: counts the primes below ten million, and prints each round's nanoseconds. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define LIMIT 10000000
#define PRIMES 664579
/* It fits in a core's own cache, so two sieves do not compete for the host's memory. */
#define SEGMENT 100000
#define ROOT 3163

static char small[ROOT], segment[SEGMENT];

static long now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1000000000L + t.tv_nsec;
}

static int count_primes(void) {
    int count = 0;
    for (int n = 2; n < ROOT; n++)
        for (int multiple = n * n; multiple < ROOT; multiple += n) small[multiple] = 1;
    for (int first = 0; first < LIMIT; first += SEGMENT) {
        memset(segment, 0, SEGMENT);
        for (int n = 2; n < ROOT; n++) {
            if (small[n]) continue;
            int start = n * n > first ? n * n - first : (n - first % n) % n;
            for (int i = start; i < SEGMENT; i += n) segment[i] = 1;
        }
        for (int i = first ? 0 : 2; i < SEGMENT; i++) count += !segment[i];
    }
    return count;
}

int main(int argc, char **argv) {
    for (int round = argc == 2 ? atoi(argv[1]) : 1; round > 0; round--) {
        long start = now();
        if (count_primes() != PRIMES) return 1;
        printf("%ld\n", now() - start);
    }
}
