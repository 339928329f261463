/* A tenant uses up each thing that the kernel allocates. The limit that it meets is its own. */
#include "native.h"

/* The personality may not survive what is left, so this reports and ends by kernel calls alone. */
#define EXHAUST(attempt) ({ \
    long budget = grant("budget"), count = 0, result; \
    while ((result = (attempt)) >= 0) count++; \
    struct budget_usage usage; \
    GRANTED(KERNEL(BudgetUsage, budget, &usage)); \
    bool met_limit = result == -ERROR_NoMemory || result == -ERROR_LimitReached; \
    exit_compartment(!(met_limit && count > 0 && usage.peak_memory <= usage.limit)); \
})

static void exit_compartment(long status) { KERNEL(DomainExit, status << 32 | 1); }

TEST(pages) {
    long file = KERNEL(MemoryCreate, grant("budget"), 0, LOCAL);
    EXHAUST(KERNEL(MemoryWrite, file, count * PAGE, "x", 1));
}

TEST(shared_pages_of_its_own) {
    long memory = KERNEL(MemoryCreate, grant("budget"), 1L << 32, SHARED_MEMORY);
    EXHAUST(KERNEL(MemoryWrite, memory, count * PAGE, "x", 1));
}

TEST(page_tables) {
    struct map_request all = {1L << 44, 1L << 44, 0, 0, PROT_READ, MAP_IS_EXACT, 0};
    GRANTED(KERNEL(SpaceMap, 0, &all));
    EXHAUST(KERNEL(SpacePopulate, 0, all.address + (count << 30), PAGE));
}

TEST(mappings) {
    EXHAUST(KERNEL(SpaceMap, 0, (&(struct map_request){(1L << 44) + 2 * count * PAGE, PAGE, 0, 0, PROT_READ, MAP_IS_EXACT, 0})));
}

TEST(handles) { EXHAUST(KERNEL(HandleDuplicate, budget, 0)); }
TEST(room_for_handles) { EXHAUST(KERNEL(HandleReserve, count << 12)); }
TEST(spaces) { EXHAUST(KERNEL(SpaceCreate, budget)); }
TEST(memories) { EXHAUST(KERNEL(MemoryCreate, budget, PAGE, LOCAL)); }
TEST(ports) { EXHAUST(KERNEL(PortCreate, budget)); }

TEST(raised_signals) {
    long port = KERNEL(PortCreate, grant("budget"));
    EXHAUST(({
        long signal = KERNEL(SignalCreate, port, budget, count);
        signal < 0 ? signal : KERNEL(SignalRaise, signal);
    }));
}

/* Each spins in native code, where no signal reaches it. */
TEST(threads) {
    long code = KERNEL(MemoryCreate, grant("budget"), 0, LOCAL);
    GRANTED(KERNEL(MemoryWrite, code, 0, "\xeb\xfe", 2));
    struct map_request request = {COMMON + (1L << 38), PAGE, code, 0, PROT_READ | PROT_EXEC, 0, 0};
    long thread[7] = {GRANTED(KERNEL(SpaceMap, grant("space"), &request))};
    EXHAUST(KERNEL(ThreadCreate, 0, 0, thread));
}
