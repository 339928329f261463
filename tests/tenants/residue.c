/* Pages and registers reach a new owner zeroed. */
#include "native.h"

#define SIZE (32L << 20)
#define SECRET 0x5e

static void fill_registers(void) {
    _Alignas(32) char secret[32];
    memset(secret, SECRET, sizeof secret);
    __asm__ volatile(".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; vmovdqa %0, %%ymm\\n; .endr;"
                     ".irp n, 0,1,2,3,4,5,6,7; movq %0, %%mm\\n; .endr"
                     : : "m"(secret));
}

HELPER(fill_memory) {
    memset(private_pages(2 * SIZE / PAGE), SECRET, 2 * SIZE);
    return 0;
}

HELPER(keep_registers_full) {
    put(STDOUT_FILENO, "ready\n");
    for (;;) fill_registers(), sched_yield();
}

static bool is_zero(const void *bytes, long size) { return !PEEK(bytes) && !memcmp(bytes, bytes + 1, size - 1); }

TEST(a_page_that_is_written_is_otherwise_zero) {
    char *pages = private_pages(SIZE / PAGE);
    for (long offset = 0; offset < SIZE; offset += PAGE) pages[offset] = 0;
    CHECK(is_zero(pages, SIZE));
}

TEST(a_page_that_the_kernel_fills_in_part_is_otherwise_zero) {
    for (int kind = LOCAL; kind <= SHARED_MEMORY; kind++) {
        long memory = GRANTED(KERNEL(MemoryCreate, grant("budget"), SIZE / 2, kind));
        for (long offset = 0; offset < SIZE / 2; offset += PAGE) {
            char page[PAGE];
            EQUAL(KERNEL(MemoryWrite, memory, offset + 100, "", 1), 1);
            EQUAL(KERNEL(MemoryRead, memory, offset, page, PAGE), PAGE);
            CHECK(is_zero(page, PAGE));
        }
    }
}

TEST(a_write_that_faults_leaves_nothing_of_the_last_owner) {
    long memory = GRANTED(KERNEL(MemoryCreate, grant("budget"), SIZE / 8, LOCAL));
    for (long offset = 0; offset < SIZE / 8; offset += PAGE) {
        char page[PAGE];
        REFUSED(KERNEL(MemoryWrite, memory, offset, PAGE, PAGE), BadAddress);
        EQUAL(KERNEL(MemoryRead, memory, offset, page, PAGE), PAGE);
        CHECK(is_zero(page, PAGE));
    }
}

TEST(a_program_starts_with_empty_registers) {
    CHECK(is_zero(first_registers, sizeof first_registers));
    CHECK(is_zero(first_vector_state + 32, 384) && is_zero(first_vector_state + 576, 256));
}

TEST(a_switch_brings_in_nobody_elses_registers) {
    static _Alignas(64) char state[1024];
    for (int round = 0; round < 200; round++) {
        sched_yield();
        __asm__ volatile("xsave %0" : "+m"(state) : "a"(7), "d"(0));
        CHECK(!memmem(state, sizeof state, (char[]){SECRET, SECRET, SECRET, SECRET}, 4));
    }
}
