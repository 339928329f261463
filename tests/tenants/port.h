/* A port's rings, taken from the personality. abi/services/src/network.rs has the layout. */
#pragma once
#include "native.h"

enum { RING = 256 << 10, SLACK = 68 << 10, LARGEST = 65535 };

struct side { _Alignas(64) atomic_uint position; atomic_uint waiting; };
struct header { struct side producer, consumer; };
struct record { uint32_t length; uint16_t segment_size, refused; unsigned char bytes[]; };

static struct header *out, *in;
static long doorbell;

static inline struct record *record_at(struct header *ring, unsigned position) {
    return (struct record *)((char *)out + PAGE + (ring - out) * (RING + SLACK) + position % RING);
}

static inline unsigned footprint(unsigned length) { return (sizeof(struct record) + length + 7) & ~7; }

static inline void advance(struct side *own, unsigned length, struct side *other) {
    own->position += footprint(length);
    if (atomic_exchange(&other->waiting, 0)) KERNEL(SignalRaise, doorbell);
}

static inline void take_over(void) {
    long packets = GRANTED(KERNEL(HandleDuplicate, grant("packets"), RIGHT_READ | RIGHT_WRITE));
    struct map_request request = {1L << 40, PAGE + 2 * (RING + SLACK), packets, 0, READ_WRITE, MAP_IS_SHARED, 0};
    GRANTED(KERNEL(HandleClose, grant("packets")));
    out = (struct header *)GRANTED(KERNEL(SpaceMap, 0, &request)), in = out + 1;
    doorbell = grant("switch");
    out->consumer.waiting = 1;
}
