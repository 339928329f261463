/* The first session's rings, which the channel driver reads and the daemon then parses. */
#include "fuzz.h"

enum { CONTROL_IN, CONTROL_OUT, INPUT, OUTPUT, ERRORS, LANES, RING = 64 << 10, NOTICE_KINDS = 9 };

struct side { volatile unsigned position, finished, waiting, unused; };
static struct lane { struct side producer, consumer; } *lanes;

static bool produce(int lane, const void *bytes, unsigned size) {
    if (!lanes) lanes = (struct lane *)map_whole(grant("rings"));
    unsigned position = lanes[lane].producer.position;
    bool has_room = position - lanes[lane].consumer.position <= RING - size;
    for (unsigned i = 0; has_room && i < size; i++) ((char *)lanes)[PAGE + lane * RING + (position + i) % RING] = ((char *)bytes)[i];
    if (has_room) lanes[lane].producer.position = position + size;
    KERNEL(SignalRaise, grant("doorbell"));
    return has_room;
}

void send_notice(int kind, const void *body, int length) {
    produce(CONTROL_OUT, (int[]){0, kind, length}, 12);
    produce(CONTROL_OUT, body, length);
}

static bool step(void) {
    static long data[2 * PAGE / 8];
    static long recklessness;
    /* Much of this ends the session, so some lives have little of it. */
    if (!recklessness) recklessness = 4 << below(8);
    for (int i = 0; i < 6; i++) data[i] = one_in(2) ? below(12) | below(300) << 32 : edge();
    bool was_sent = produce(ONE_OF(OUTPUT, ERRORS), data, below(one_in(8) ? sizeof data : 64));
    struct lane *lane = &lanes[below(LANES)];
    switch (below(recklessness + 4)) {
    case 0: send_notice(1 + below(NOTICE_KINDS), data, ONE_OF(0, 0, 4, 8, 40, below(100))); break;
    case 1: produce(CONTROL_OUT, one_in(2) ? (void *)data : "some text, and its line's end\n", below(30)); break;
    case 2: lane->producer.waiting = below(2), lane->consumer.waiting = below(2); break;
    case 3: (one_in(2) ? &lane->producer : &lane->consumer)->position += ONE_OF(1, -1, RING, RING + 1, -RING, edge()); break;
    case 4: spoil(lane, sizeof *lane); break;
    default: lanes[INPUT].consumer.position = lanes[INPUT].producer.position;
    }
    if (!was_sent || one_in(8)) KERNEL(ThreadYield);
    return was_sent;
}

HELPER(channel) { return repeat(argv[0], 1000, step), 0; }
