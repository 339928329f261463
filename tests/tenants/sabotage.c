/* A tenant wrecks its own side of things. It may end in any way, as long as it ends alone.
 * Each helper says "ready" first; those that never return are killed by the test. */
#include "native.h"
#include <wchar.h>

static void announce(void) { put(STDOUT_FILENO, "ready\n"); }

/* What it does next could destroy the announcement, so it waits until the test has that. */
static void await_test(void) { announce(), read_to_end(STDIN_FILENO); }

static long any_word(void) { return random() << 33 ^ random() << 11 ^ random(); }

static void write_rings(long offset, const void *bytes, long size) {
    KERNEL(MemoryWrite, grant("rings"), offset, bytes, size);
    KERNEL(SignalRaise, grant("doorbell"));
}

HELPER(scribble_on_rings) {
    await_test();
    for (int round = 0; round < 20000; round++) {
        int word = round % 2 ? random() : random() % 70000;
        write_rings(4 * (random() % 40), &word, sizeof word);
    }
    return 0;
}

/* The outbound control lane is the second, and carries the personality's notices to the host. */
HELPER(send_malformed_notices) {
    await_test();
    for (int sent = 0; sent < 60000;) {
        int notice[4] = {0, random() % 9, random() % 12, any_word()}, size = 1 + random() % 16;
        write_rings(PAGE + 65536 + sent, notice, size);
        sent += size;
        write_rings(32, &sent, sizeof sent);
    }
    return 0;
}

HELPER(claim_a_senseless_ending) {
    await_test();
    return KERNEL(DomainExit, -1);
}

HELPER(ring_the_doorbell_for_ever) {
    announce();
    for (long doorbell = grant("doorbell");;) KERNEL(SignalRaise, doorbell);
}

/* With the personality's rings and table of sessions closed, nothing hears the host's orders. */
HELPER(never_answer) {
    announce();
    KERNEL(HandleClose, grant("rings"));
    KERNEL(HandleClose, grant("sessions"));
    for (;;) KERNEL(AddressWait, &(int){0}, 0, -1, 0, UINT32_MAX);
}

HELPER(overwrite_the_personality) {
    await_test();
    for (char *page = (char *)PERSONALITY_HEAP;; page += PAGE) memset(page, 0xa5, PAGE);
}

HELPER(unmap_the_personality) {
    await_test();
    return KERNEL(SpaceUnmap, grant("space"), COMMON, 1L << 38);
}

static long any_argument(long *made, char *scratch) {
    switch (random() % 8) {
    case 0: return any_word();
    case 1: return random() % 8;
    case 2: return random() % 64 * PAGE;
    case 3: return (1L << 40) + random() % 1024 * PAGE;
    case 4: return (long)scratch + 8 * (random() % 64);
    case 5: return grant("budget");
    default: return made[random() % 32];
    }
}

/* Arguments are often valid, and results are used again, so that calls get past their checks. */
HELPER(call_at_random) {
    const int ends_or_sleeps[] = {
        CALL_DomainExit, CALL_ThreadExit, CALL_ThreadResume, CALL_SpaceEnter, CALL_AddressWait,
        CALL_PortWait,   CALL_GateCall,   CALL_EndpointReceive,
    };
    long made[32] = {0}, *scratch = private_pages(64);
    srandom(atoi(argv[0]));
    await_test();
    for (int round = 0; round < 100000; round++) {
        long number = random() % (CALL_NodeHalt + 2), values[5];
        if (wmemchr(ends_or_sleeps, number, COUNT(ends_or_sleeps))) continue;
        for (int i = 0; i < 5; i++) values[i] = any_argument(made, (char *)scratch);
        scratch[random() % 80] = any_argument(made, (char *)scratch);
        long result = call_kernel(number, values[0], values[1], values[2], values[3], values[4]);
        if (result >> 24 > 0 && result >> 40 == 0) {
            long *place = &made[random() % 32];
            KERNEL(HandleClose, *place);
            *place = result;
        }
    }
    return 0;
}
