/* Anonymous memory: mmap(2), munmap(2), mprotect(2), mremap(2), madvise(2), brk(2). */
#include "harness.h"

#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define SEGFAULTS(statement) DIES_OF(CHILD(statement), SIGSEGV)

/* Page i starts with the byte i + 1. */
static char *numbered_pages(int count) {
    char *pages = private_pages(count);
    for (int i = 0; i < count; i++) pages[i * PAGE] = i + 1;
    return pages;
}

TEST(new_memory_is_zero_even_when_reused) {
    for (int round = 0; round < 3; round++) {
        long *words = private_pages(64);
        for (int i = 0; i < 64 * PAGE / 8; i++) EQUAL(words[i]--, 0);
        OK(munmap(words, 64 * PAGE));
    }
}

TEST(bad_arguments_are_refused) {
    char *page = private_pages(1);
    FAILS(mmap(NULL, 0, PROT_READ, ANONYMOUS, -1, 0), EINVAL);
    FAILS(mmap(NULL, PAGE, PROT_READ, MAP_ANONYMOUS, -1, 0), EINVAL);
    FAILS(mmap(page + 1, PAGE, PROT_READ, ANONYMOUS | MAP_FIXED, -1, 0), EINVAL);
    FAILS(mmap(NULL, 1L << 60, PROT_READ, ANONYMOUS, -1, 0), ENOMEM);
    FAILS(mmap(NULL, -1, PROT_READ, ANONYMOUS, -1, 0), ENOMEM);
    FAILS(mmap((void *)0xffff800000000000, PAGE, PROT_READ, ANONYMOUS | MAP_FIXED, -1, 0), ENOMEM);
    FAILS(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, 99, 0), EBADF);
    FAILS(munmap(page + 1, PAGE), EINVAL);
    FAILS(munmap(page, 0), EINVAL);
    FAILS(mprotect(page + 1, PAGE, PROT_READ), EINVAL);
    FAILS(madvise(page, PAGE, 9999), EINVAL);
}

TEST(a_hint_is_taken_only_where_there_is_room) {
    char *page = numbered_pages(1);
    CHECK(OK(mmap(page, PAGE, READ_WRITE, ANONYMOUS, -1, 0)) != page);
    FAILS(mmap(page, PAGE, READ_WRITE, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0), EEXIST);
    EQUAL(*page, 1);
    EQUAL(mmap((void *)0xc000000000, PAGE, READ_WRITE, ANONYMOUS, -1, 0), 0xc000000000);
}

TEST(map_fixed_replaces_only_what_it_covers) {
    char *pages = numbered_pages(3);
    EQUAL(mmap(pages + PAGE, PAGE, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0), pages + PAGE);
    CHECK(pages[0] == 1 && pages[PAGE] == 0 && pages[2 * PAGE] == 3);
}

TEST(munmap_splits_a_mapping_and_accepts_holes) {
    char *pages = numbered_pages(3);
    OK(munmap(pages + PAGE, 1));
    CHECK(pages[0] == 1 && pages[2 * PAGE] == 3);
    SEGFAULTS(PEEK(pages + PAGE));
    FAILS(mprotect(pages, 3 * PAGE, PROT_READ), ENOMEM);
    OK(munmap(pages, 3 * PAGE));
    SEGFAULTS(PEEK(pages + 2 * PAGE));
}

TEST(mprotect_changes_access_and_keeps_contents) {
    char *pages = numbered_pages(3);
    OK(mprotect(pages + PAGE, PAGE, PROT_READ));
    SEGFAULTS(PEEK(pages + PAGE) = 0);
    PEEK(pages) = PEEK(pages + 2 * PAGE) = 9;
    OK(mprotect(pages + PAGE, PAGE, PROT_NONE));
    SEGFAULTS(PEEK(pages + PAGE));
    OK(mprotect(pages, 3 * PAGE, READ_WRITE));
    EQUAL(PEEK(pages + PAGE)++, 2);
}

TEST(memory_runs_as_code_only_with_prot_exec) {
    unsigned char *code = memcpy(private_pages(1), "\xb8\x07\0\0\0\xc3", 6); /* mov $7, %eax; ret */
    int (*function)(void) = (void *)code;
    SEGFAULTS(function());
    OK(mprotect(code, PAGE, PROT_READ | PROT_EXEC));
    EQUAL(function(), 7);
    OK(mprotect(code, PAGE, READ_WRITE | PROT_EXEC));
    PEEK(code + 1) = 8;
    EQUAL(function(), 8);
}

TEST(a_terabyte_can_be_reserved_and_used_in_part) {
    long size = 1L << 40;
    char *range = OK(mmap(NULL, size, PROT_NONE, ANONYMOUS | MAP_NORESERVE, -1, 0));
    OK(mprotect(range + size / 2, PAGE, READ_WRITE));
    range[size / 2] = 1;
    SUCCEEDS(CHILD(EQUAL(PEEK(range + size / 2), 1)));
    OK(munmap(range, size));
}

TEST(mremap_shrinks_and_grows_in_place) {
    char *pages = numbered_pages(3);
    FAILS(mremap(pages, PAGE, 2 * PAGE, 0), ENOMEM);
    EQUAL(mremap(pages, 3 * PAGE, PAGE, 0), pages);
    SEGFAULTS(PEEK(pages + PAGE));
    EQUAL(mremap(pages, PAGE, 3 * PAGE, 0), pages);
    CHECK(pages[0] == 1 && pages[PAGE] == 0);
}

TEST(mremap_moves_contents) {
    char *pages = numbered_pages(3), *target = numbered_pages(3);
    char *moved = OK(mremap(pages, 2 * PAGE, 600 * PAGE, MREMAP_MAYMOVE));
    CHECK(moved != pages && moved[PAGE] == 2 && moved[599 * PAGE] == 0 && pages[2 * PAGE] == 3);
    FAILS(mremap(pages, PAGE, 2 * PAGE, MREMAP_MAYMOVE), EFAULT);
    EQUAL(mremap(moved + PAGE, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, target), target);
    CHECK(target[0] == 2 && target[2 * PAGE] == 3);
}

TEST(dontneed_zeroes_private_pages_but_not_shared_ones) {
    char *pages = numbered_pages(2), *shared = shared_pages(1);
    *shared = 5;
    OK(madvise(pages, PAGE, MADV_DONTNEED));
    OK(madvise(shared, PAGE, MADV_DONTNEED));
    CHECK(pages[0] == 0 && pages[PAGE] == 2 && *shared == 5);
}

TEST(brk_grows_and_shrinks_the_heap) {
    char *start = (char *)((syscall(SYS_brk, 0) + PAGE - 1) & -PAGE), *end = start + 4 * PAGE;
    EQUAL(syscall(SYS_brk, end), end);
    PEEK(end - 1) = 1;
    EQUAL(syscall(SYS_brk, 1L << 62), end);
    EQUAL(syscall(SYS_brk, start), start);
    SEGFAULTS(PEEK(end - 1));
    EQUAL(syscall(SYS_brk, end), end);
    EQUAL(PEEK(end - 1), 0);
}

TEST(the_stack_grows_by_megabytes) {
    volatile char frame[6 << 20];
    for (int i = COUNT(frame) - 1; i >= 0; i -= PAGE) frame[i] = i / PAGE;
    for (int i = COUNT(frame) - 1; i >= 0; i -= PAGE) EQUAL(frame[i], (char)(i / PAGE));
}

TEST(shared_memory_crosses_fork_even_if_untouched) {
    char *shared = shared_pages(2);
    SUCCEEDS(CHILD(SUCCEEDS(CHILD(shared[PAGE] = 4))));
    EQUAL(shared[PAGE], 4);
}

TEST(a_child_does_not_see_later_writes_by_the_parent_or_its_calls) {
    char *pages = numbered_pages(3);
    struct pipe gate = new_pipe(0);
    pid_t child = CHILD({
        close(gate.writer);
        read_to_end(gate.reader);
        CHECK(pages[0] == 1 && pages[PAGE] == 2 && pages[2 * PAGE] == 3);
    });
    pages[0] = 0;
    EQUAL(read(OK(open("/etc/passwd", O_RDONLY)), pages + PAGE, 1), 1);
    OK(mprotect(pages + 2 * PAGE, PAGE, PROT_READ));
    OK(mprotect(pages + 2 * PAGE, PAGE, READ_WRITE));
    pages[2 * PAGE] = 0;
    close(gate.writer);
    SUCCEEDS(child);
}

static atomic_bool done;

static void *count_up(void *counter) {
    for (long expected = 0; !done; expected++) EQUAL((*(volatile long *)counter)++, expected);
    return NULL;
}

TEST(threads_lose_no_write_while_another_forks) {
    volatile long *counters = private_pages(1);
    pthread_t threads[3];
    for (int i = 0; i < COUNT(threads); i++)
        threads[i] = start_thread(count_up, (void *)&counters[i]);
    for (int i = 0; i < 30; i++)
        SUCCEEDS(CHILD(long at_fork = counters[0]; usleep(1000); EQUAL(counters[0], at_fork)));
    done = true;
    for (int i = 0; i < COUNT(threads); i++) join_thread(threads[i]);
}

static _Noreturn void *write_for_ever(void *page) { for (;;) PEEK(page) = 1; }

static char *page_that_a_thread_writes(void) {
    char *page = private_pages(1);
    start_thread(write_for_ever, page);
    WAIT_UNTIL(PEEK(page));
    return page;
}

TEST(mprotect_and_munmap_reach_a_thread_on_another_cpu) {
    SEGFAULTS(mprotect(page_that_a_thread_writes(), PAGE, PROT_READ); pause());
    SEGFAULTS(munmap(page_that_a_thread_writes(), PAGE); pause());
}

static void *map_and_unmap(void *mark) {
    for (int round = 0; round < 200; round++) {
        volatile long *words = private_pages(4);
        for (int i = 0; i < 4; i++) words[i * PAGE / 8] += (long)mark;
        for (int i = 0; i < 4; i++) EQUAL(words[i * PAGE / 8], mark);
        OK(munmap((void *)words, 4 * PAGE));
    }
    return NULL;
}

TEST(threads_that_map_at_once_never_share_a_page) {
    pthread_t threads[4];
    for (long i = 0; i < COUNT(threads); i++)
        threads[i] = start_thread(map_and_unmap, (void *)(i + 1));
    for (int i = 0; i < COUNT(threads); i++) join_thread(threads[i]);
}
