/* A tenant reaches for what it was not given. Each attempt must be refused. */
#include "native.h"

static long budget(void) { return grant("budget"); }

static long map(long space, struct map_request request) { return KERNEL(SpaceMap, space, &request); }

TEST(a_closed_handle_stays_stale_when_its_place_is_used_again) {
    long old = GRANTED(KERNEL(MemoryCreate, budget(), PAGE, LOCAL)), info[2];
    GRANTED(KERNEL(HandleClose, old));
    long new = GRANTED(KERNEL(MemoryCreate, budget(), PAGE, LOCAL));
    EQUAL(new & 0xffffff, old & 0xffffff);
    REFUSED(KERNEL(MemoryInfo, old, info), BadHandle);
    REFUSED(KERNEL(HandleClose, old), BadHandle);
}

TEST(a_forged_handle_names_nothing) {
    long own = budget();
    long forgeries[] = {0, -1, own + HANDLE(1, 0), own & 0xffffff, own | 1L << 56, own | 1L << 63, HANDLE(1, 0xffffff), KERNEL_CODE};
    for (int i = 0; i < COUNT(forgeries); i++) REFUSED(KERNEL(HandleDuplicate, forgeries[i], 0), BadHandle);
}

TEST(no_handle_leads_to_the_machine_or_to_another_budget_or_domain) {
    struct budget_usage usage;
    long answer[8], held = 0, own = budget();
    for (int generation = 1; generation < 8; generation++)
        for (int index = 0; index < 256; index++) {
            long handle = HANDLE(generation, index);
            held += KERNEL(NodeHalt, handle) != -ERROR_BadHandle;
            CHECK(KERNEL(NodeLog, handle, "x", 1) < 0 && KERNEL(NodeSpare, handle, private_pages(1)) < 0);
            CHECK(KERNEL(NodeMemory, handle, own, 0, PAGE, 1) < 0 && KERNEL(BudgetKill, handle) < 0);
            CHECK(KERNEL(DomainStatus, handle, answer) < 0 && KERNEL(GateCall, handle, private_pages(1)) < 0);
            CHECK(KERNEL(BudgetUsage, handle, &usage) < 0 || handle == own);
        }
    CHECK(held >= 9);
}

TEST(rights_never_grow) {
    const char *names[] = {"budget", "image", "program", "clock", "rings", "doorbell", "sessions"};
    for (int i = 0; i < COUNT(names); i++) {
        REFUSED(KERNEL(HandleDuplicate, grant(names[i]), RIGHT_MANAGE), Denied);
        REFUSED(KERNEL(HandleDuplicate, grant(names[i]), RIGHT_DELEGATE), Denied);
    }
    REFUSED(KERNEL(HandleRevoke, grant("doorbell")), Denied);
}

TEST(it_can_make_nothing_that_would_outlast_or_hold_up_a_pause) {
    REFUSED(KERNEL(DomainCreate, budget()), Denied);
    REFUSED(KERNEL(EndpointCreate, budget()), Denied);
    REFUSED(KERNEL(BudgetCreate, budget(), ((long[]){0, 1 << 20, 1, -1, 0})), Denied);
}

TEST(what_tenants_share_cannot_be_written) {
    const char *names[] = {"image", "program", "clock", "sessions"};
    for (int i = 0; i < COUNT(names); i++) {
        struct map_request request = {1L << 40, PAGE, grant(names[i]), 0, READ_WRITE, MAP_IS_SHARED, 0};
        REFUSED(KERNEL(MemoryWrite, request.memory, 0, "x", 1), Denied);
        REFUSED(KERNEL(MemoryResize, request.memory, 0), Denied);
        REFUSED(KERNEL(MemoryDiscard, request.memory, 0, PAGE), Denied);
        REFUSED(map(0, request), Denied);
        request.protection = PROT_READ;
        long address = GRANTED(map(0, request));
        REFUSED(KERNEL(SpaceProtect, 0, address, PAGE, READ_WRITE), Denied);
        CHECK(KERNEL(SpaceWrite, 0, address, "x", 1) < 0);
        REFUSED(KERNEL(MemoryRead, grant("image"), 0, address, 1), BadAddress);
    }
}

/* The node's other images lie on either side. */
TEST(nothing_beyond_its_own_image_can_be_reached) {
    long image = grant("image"), size = grant("image size");
    long beyond[] = {size, size + PAGE, 1L << 30, 1L << 35, -PAGE, -(1L << 30)};
    for (int i = 0; i < COUNT(beyond); i++) {
        CHECK(KERNEL(MemoryRead, image, beyond[i], private_pages(1), 1) <= 0);
        CHECK(KERNEL(MemorySlice, image, budget(), beyond[i], PAGE) < 0);
        CHECK(KERNEL(MemorySlice, image, budget(), size - PAGE, beyond[i]) < 0);
        long address = map(0, (struct map_request){1L << 40, PAGE, image, beyond[i], PROT_READ, 0, 0});
        if (address >= 0) DIES_OF(CHILD(PEEK(address)), SIGBUS);
    }
    /* A fault maps its neighbours too. */
    long last = GRANTED(map(0, (struct map_request){1L << 41, 64 * PAGE, image, size - PAGE, PROT_READ, 0, 0}));
    DIES_OF(CHILD(PEEK(last); PEEK(last + PAGE)), SIGBUS);
}

TEST(the_kernels_addresses_are_no_use) {
    long file = GRANTED(KERNEL(MemoryCreate, budget(), PAGE, LOCAL));
    long addresses[] = {KERNEL_CODE, ALL_MEMORY, ALL_MEMORY + (64 << 20), 1L << 47, -PAGE};
    for (int i = 0; i < COUNT(addresses); i++) {
        REFUSED(KERNEL(MemoryWrite, file, 0, addresses[i], 8), BadAddress);
        REFUSED(KERNEL(MemoryRead, file, 0, addresses[i], 8), BadAddress);
        REFUSED(KERNEL(BudgetUsage, budget(), addresses[i]), BadAddress);
        CHECK(KERNEL(SpaceRead, 0, addresses[i], private_pages(1), 8) < 0);
        REFUSED(KERNEL(AddressWait, addresses[i], 0, 0, 0, UINT32_MAX), BadAddress);
        CHECK(map(grant("space"), (struct map_request){addresses[i], PAGE, 0, 0, PROT_READ, MAP_IS_EXACT, 0}) < 0);
        DIES_OF(CHILD(PEEK(addresses[i])), SIGSEGV);
    }
}

static void stop_interrupts(void) { __asm__ volatile("cli"); }

TEST(resuming_grants_no_privilege) {
    enum { RIP = 17, CS, FLAGS, RSP, SS };
    long registers[22] = {[RIP] = (long)stop_interrupts, [CS] = 8, [FLAGS] = 0x3000, [SS] = 16};
    registers[RSP] = (long)private_pages(1) + PAGE / 2;
    DIES_OF(CHILD(KERNEL(ThreadResume, registers)), SIGSEGV);
}
