/* Kernel calls, with arguments by type. They aim at objects and addresses that the personality does
 * not use, so that a life lasts. tests/tenants/sabotage.c has calls that spare nothing. */
#include "fuzz.h"

#define PLAYGROUND (1L << 40)
enum kind { MEMORY, SPACE, PORT, SIGNAL, THREAD, KINDS };
enum { KEPT = 4 };

static long handles[KINDS][KEPT], budget;
static char *scratch;

static long any(enum kind kind) { return handles[one_in(12) ? below(KINDS) : kind][below(KEPT)]; }
static long space(void) { return one_in(3) ? 0 : any(SPACE); }
static long span(void) { return ONE_OF(1, 1, 2, 1 + below(16), 512, 1 + below(1024)) * PAGE; }
static long page(void) { return PLAYGROUND + (ONE_OF(0, 0, 504, (1 << 18) - 8) + below(16)) * PAGE; }
static long offset(void) { return below(32) * PAGE + one_in(4) * below(PAGE); }
static long buffer(void) { return one_in(3) ? page() + below(PAGE) : (long)scratch; }
static long soon(void) { return one_in(2) ? 0 : nanoseconds(CLOCK_MONOTONIC) + 20000; }

static long memory(void) {
    return one_in(6) ? grant(ONE_TEXT("image", "program", "clock", "sessions")) : any(MEMORY);
}

static long keep(enum kind kind, long handle) {
    long *place = &handles[kind][below(KEPT)];
    if (handle > 0) KERNEL(HandleClose, *place), *place = handle;
    return handle;
}

static long attempt(long number, long *given) {
    if (one_in(8)) given[below(5)] = ONE_OF(edge(), edge(), any_word(), any(below(KINDS)), KERNEL_CODE, ALL_MEMORY);
    return call_kernel(number, given[0], given[1], given[2], given[3], given[4]);
}
#define TRY(name, ...) attempt(CALL_##name, (long[5]){__VA_ARGS__})

static long map(void) {
    struct map_request request = {page(), span(), one_in(3) ? 0 : memory(), below(8) * PAGE, ONE_OF(READ_WRITE, below(8)), below(8), below(3)};
    if (one_in(8)) request.flags |= ONE_OF(8, 24), request.offset = page();
    if (one_in(6)) spoil(&request, sizeof request);
    return TRY(SpaceMap, space(), (long)&request);
}

/* It has no entry for faults, and makes no Linux call. */
static _Noreturn void wait_briefly(long deadline) {
    KERNEL(AddressWait, PLAYGROUND, 0, deadline, 3, UINT32_MAX);
    for (;;) KERNEL(ThreadExit, PLAYGROUND);
}

static long start_waiter(void) {
    static int started;
    static char stacks[64][PAGE];
    long spec[7] = {(long)wait_briefly, (long)stacks[started++ % COUNT(stacks)] + PAGE - 8, soon()};
    long own = KERNEL(SpaceClone, 0, budget), thread = KERNEL(ThreadCreate, 0, own, spec);
    return keep(SPACE, own), thread;
}

static long call(void) {
    switch (below(44)) {
    case 0: return keep(MEMORY, TRY(MemoryCreate, budget, span(), ONE_OF(LOCAL, SHARED_MEMORY)));
    case 1: return keep(MEMORY, TRY(MemorySlice, memory(), budget, offset(), span()));
    case 2: return TRY(MemoryResize, memory(), offset());
    case 3: return TRY(MemoryDiscard, memory(), offset(), offset());
    case 4: return TRY(MemoryRead, memory(), offset(), buffer(), offset());
    case 5: return TRY(MemoryWrite, memory(), offset(), buffer(), offset());
    case 6: return TRY(MemoryInfo, memory(), buffer());
    case 7: return TRY(MemorySeek, memory(), offset());
    case 8: return keep(SPACE, one_in(4) ? TRY(SpaceCreate, budget) : TRY(SpaceClone, space(), budget));
    case 9: return TRY(SpaceUnmap, space(), page(), span());
    case 10: return TRY(SpaceProtect, space(), page(), span(), below(8));
    case 11: return TRY(SpaceDiscard, space(), page(), span());
    case 12: return TRY(SpacePopulate, space(), page(), span());
    case 13: return TRY(SpaceMove, space(), page(), span(), page());
    case 14: return TRY(SpaceQuery, space(), page(), buffer());
    case 15: return TRY(SpaceTag, space(), page(), span(), below(3));
    case 16: return TRY(SpaceUsage, space(), buffer());
    case 17: return TRY(SpaceSeek, space(), page());
    case 18: return TRY(SpaceSurvey, space(), page(), buffer());
    case 19: return TRY(SpaceRead, space(), page(), buffer(), offset());
    case 20: return TRY(SpaceWrite, space(), page(), buffer(), offset());
    case 21: return keep(PORT, TRY(PortCreate, budget));
    case 22: return KERNEL(PortWait, any(PORT), soon());
    case 23: return keep(SIGNAL, TRY(SignalCreate, any(PORT), budget, any_word()));
    case 24: return TRY(SignalRaise, any(SIGNAL));
    case 25: return TRY(HandleRevoke, any(SIGNAL));
    case 26: { enum kind kind = below(KINDS); return keep(kind, TRY(HandleDuplicate, any(kind), below(64))); }
    case 27: return TRY(HandleClose, any(below(KINDS)));
    case 28: return TRY(HandleReserve, below(300));
    case 29: return keep(THREAD, start_waiter());
    case 30: return TRY(ThreadUsage, any(THREAD), buffer());
    case 31: return TRY(ThreadBind, any(THREAD), below(4));
    case 32: return one_in(2) ? TRY(ThreadFence) : TRY(ThreadTime, any(THREAD));
    case 33: return KERNEL(AddressWait, page(), 0, soon(), below(8), any_word());
    case 34: return TRY(AddressWake, page(), below(3), below(8), any_word());
    case 35: return TRY(AddressRequeue, ONE_OF(PLAYGROUND, page()), below(3), below(8), page());
    case 36: return TRY(AddressCompare, page(), below(8), any(SPACE), page());
    case 37: return one_in(2) ? TRY(BudgetUsage, budget, buffer()) : TRY(BudgetLoad, budget, buffer());
    case 38: return TRY(BudgetBill, one_in(2) ? budget : 0);
    case 39: return one_in(8) ? TRY(ThreadKick, any(THREAD)) : TRY(DomainHandle, 0, below(64), buffer());
    default: return map();
    }
}

static bool step(void) { return call() >= 0; }

HELPER(kernel) {
    budget = grant("budget"), scratch = private_pages(33);
    return repeat(argv[0], 2000, step), 0;
}
