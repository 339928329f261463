/* The ring of the writable layer's disk. abi/services/src/storage.rs has the layout. */
#include "fuzz.h"

enum { READ = 1, WRITE, FLUSH, RESERVE, RING_LENGTH = 32, BUFFER_BLOCKS = 32, OWN_BYTE = 0x5a };

static struct ring {
    volatile unsigned completed, failed, submitted, unused;
    struct request { long block; uint16_t operation, buffer_block; unsigned count; } requests[RING_LENGTH];
} *ring;
static struct session_entry disk;

static struct request any_request(bool is_first) {
    int operation = is_first && one_in(8) ? ONE_OF(FLUSH, RESERVE) : ONE_OF(READ, WRITE), count = 1 + below(one_in(8) ? BUFFER_BLOCKS : 2);
    long block = ONE_OF(below(64), below(disk.detail - count), disk.detail - count);
    return (struct request){block, operation, below(BUFFER_BLOCKS - count + 1), operation == FLUSH ? 0 : count};
}

/* The disk starts empty, and gets nothing but the tenant's own byte. */
static void check_buffer(void) {
    for (unsigned char *block = (unsigned char *)ring + PAGE, *end = block + BUFFER_BLOCKS * PAGE; block < end; block += PAGE) {
        for (int i = 0; i < 16; i++) CHECK(block[i] == 0 || block[i] == OWN_BYTE);
        memset(block, OWN_BYTE, 16);
    }
}

static bool step(void) {
    unsigned first = ring->completed, count = 1 + below(one_in(8) ? RING_LENGTH : 3);
    for (unsigned i = 0; i < count; i++) ring->requests[(first + i) % RING_LENGTH] = any_request(i == 0);
    struct request *victim = &ring->requests[(first + below(count)) % RING_LENGTH];
    if (one_in(3)) spoil(victim, sizeof *victim);
    /* Other disks lie at multiples of 2^32 blocks. */
    if (one_in(12)) victim->block += ONE_OF(1, disk.detail, (below(9) - 4) << 32);
    ring->submitted = first + (one_in(16) ? edge() : count);
    KERNEL(SignalRaise, disk.doorbell);
    if (one_in(8)) spoil(ring, one_in(2) ? 16 : sizeof *ring);
    for (int tries = 0; ring->completed != ring->submitted; tries++) {
        if (tries == 3000) FAIL("the disk driver does not answer");
        KERNEL(SignalRaise, disk.doorbell);
        KERNEL(PortWait, disk.port, nanoseconds(CLOCK_MONOTONIC) + 10 * MILLISECOND);
    }
    check_buffer();
    return !ring->failed;
}

HELPER(disk_ring) {
    send_notice(WANTS_DISK, "", 0);
    disk = await_session("disk");
    ring = (struct ring *)map_whole(disk.rings);
    repeat(argv[0], 100, step);
    /* It leaves with a batch in flight. */
    for (int i = 0; i < RING_LENGTH; i++) ring->requests[i] = any_request(false);
    ring->submitted += RING_LENGTH;
    return KERNEL(SignalRaise, disk.doorbell);
}
