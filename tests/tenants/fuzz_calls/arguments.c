/* Arguments by type. */
#include "fuzz.h"

enum { DEPTH = 4, SCRATCH_SIZE = 32 * PAGE };

static long pools[POOLS][DEPTH];
static atomic_uint kept[POOLS];
static _Thread_local char *scratch;
static _Thread_local long used;
_Thread_local long last_size, last_count;

long keep(enum pool pool, long result) {
    if (result >= 0) pools[pool][kept[pool]++ % DEPTH] = result;
    return result;
}

long from(enum pool pool) {
    if (pool < DESCRIPTOR_POOLS && one_in(10)) pool = below(DESCRIPTOR_POOLS);
    unsigned count = kept[pool];
    return count ? pools[pool][below(count < DEPTH ? count : DEPTH)] : -2;
}

long descriptor(void) { return one_in(10) ? below(64) : from(below(DESCRIPTOR_POOLS)); }
long file(void) { return one_in(3) ? descriptor() : from(REGULAR); }
long at(void) { return one_in(4) ? from(FOLDER) : AT_FDCWD; }
long process(void) { return one_in(3) ? 0 : one_in(8) ? getpid() + below(9) - 4 : from(PROCESS); }
long user(void) { return ONE_OF(0, 0, -1, -1, 1000, NOBODY); }
long clock_id(void) { return one_in(5) ? ~process() * 8 + below(8) : one_in(2) ? below(2) : below(12); }

long signal_number(void) {
    long signal = below(65);
    return (signal == SIGKILL || signal == SIGSTOP) && !one_in(4) ? SIGCONT : signal;
}

long size(void) { return one_in(3) ? below(3 * PAGE) : ONE_OF(0, 1, 8, 16, 128, PAGE, PAGE + 1, 16 * PAGE, below(300)); }
long span(void) { return (1 + below(one_in(4) ? PLAYGROUND_PAGES : 4)) * PAGE; }
long offset(void) { return one_in(6) ? edge() : ONE_OF(0, size(), below(40) * PAGE); }
long page(void) { return PLAYGROUND + below(PLAYGROUND_PAGES) * PAGE; }
long word(void) { return PLAYGROUND + below(2) * 16 * PAGE + below(2) * 4; }

static long bad_pointer(void) {
    const long common = 0x7f8000000000, ends[] = {
        0, (long)scratch + SCRATCH_SIZE, page(), common, common + 0x40000, common + 0x380000, 1L << 47, 0xffffffff80100000,
    };
    return ends[below(COUNT(ends))] - ONE_OF(0, 0, 1, 8, below(64), PAGE);
}

long anything(void) {
    switch (below(9)) {
    case 0: return any_word();
    case 1: return below(20);
    case 2: return descriptor();
    case 3: return output();
    case 4: case 5: return bad_pointer();
    default: return edge();
    }
}

/* A page that cannot be touched follows it, so that a wild size harms nothing else. */
void map_scratch(void) {
    scratch = private_pages(SCRATCH_SIZE / PAGE + 1);
    mprotect(scratch + SCRATCH_SIZE, PAGE, PROT_NONE);
}

static char *take(long size) {
    if (used + size > SCRATCH_SIZE) used = 0;
    char *start = scratch + used;
    used += (size + 15) & ~7, last_size = size;
    return start;
}

long placed(const void *bytes, long size) {
    char *copy = one_in(60) ? scratch + SCRATCH_SIZE - (last_size = size) : take(size);
    memcpy(copy, bytes, size);
    while (one_in(tameness)) spoil(copy, size);
    return (long)copy;
}

long text(const char *text) { return (long)strcpy(take(strlen(text) + 1), text); }
long output(void) { return (long)take(512); }

long buffer(void) {
    long length = size();
    if (one_in(8)) return last_size = length, page() + below(2) * below(PAGE);
    char *start = take(length);
    if (one_in(3)) fill_at_random(start, length < 64 ? length : 64);
    return (long)start;
}

long vectors(void) { return SEVERAL(struct iovec, (void *)(one_in(30) ? bad_pointer() : buffer()), last_size); }
long duration(void) { return LONGS(0, ONE_OF(0, 1, 1000, 100000)); }
long signal_set(void) { return LONGS(some_of(LONG_MAX)); }
long signal_info(void) { return ARRAY(int, signal_number(), 0, ONE_OF(SI_QUEUE, below(12) - 6), [31] = 0); }
long signal_event(void) { return ARRAY(int, 0, 0, signal_number(), ONE_OF(0, 0, 1, 2, 4), process(), [15] = 0); }
