/* madvise(2), mincore(2), mlock(2), msync(2). */
#include "proc.h"

/* A digit for each page: whether it is resident. */
static char *residency(void *pages, int count) {
    unsigned char *vector = calloc(count + 1, 1);
    OK(mincore(pages, count * PAGE, vector));
    for (int i = 0; i < count; i++) vector[i] = '0' + (vector[i] & 1);
    return (char *)vector;
}

static long locked(void) { return field("/proc/self/status", "VmLck") * 1024; }

static void limit_locking(long bytes) {
    OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){bytes, bytes}));
    become_nobody();
}

TEST(mincore_follows_pages_as_they_come_and_go) {
    char *pages = private_pages(70);
    pages[PAGE] = pages[69 * PAGE] = 1;
    SAME_TEXT(residency(pages, 3), "010");
    SAME_TEXT(residency(pages, 70) + 67, "001");
    OK(madvise(pages, 2 * PAGE, MADV_DONTNEED));
    SAME_TEXT(residency(pages, 3), "000");
}

TEST(mincore_sees_shared_pages_that_only_another_process_has_touched) {
    char *pages = shared_pages(3);
    SUCCEEDS(CHILD(pages[2 * PAGE] = 1));
    SAME_TEXT(residency(pages, 3), "001");
}

TEST(mincore_refuses_holes_and_bad_addresses) {
    unsigned char vector[3];
    char *pages = private_pages(3);
    FAILS(mincore(pages + 1, PAGE, vector), EINVAL);
    FAILS(mincore(pages, PAGE, (void *)8), EFAULT);
    OK(munmap(pages + PAGE, PAGE));
    FAILS(mincore(pages, 3 * PAGE, vector), ENOMEM);
}

TEST(dontfork_leaves_a_range_out_of_the_child_until_dofork) {
    char *pages = private_pages(3);
    memset(pages, 1, 3 * PAGE);
    OK(madvise(pages + PAGE, PAGE, MADV_DONTFORK));
    SUCCEEDS(CHILD(CHECK(pages[0] && pages[2 * PAGE]); FAILS(msync(pages + PAGE, PAGE, 0), ENOMEM)));
    OK(madvise(pages, 3 * PAGE, MADV_DOFORK));
    SUCCEEDS(CHILD(EQUAL(pages[PAGE], 1)));
}

TEST(wipeonfork_gives_each_generation_zeroes) {
    char *pages = private_pages(2);
    pages[0] = pages[PAGE] = 1;
    OK(madvise(pages, PAGE, MADV_WIPEONFORK));
    SUCCEEDS(CHILD(CHECK(!pages[0] && pages[PAGE]); pages[0] = 2; SUCCEEDS(CHILD(EQUAL(pages[0], 0)))));
    OK(madvise(pages, PAGE, MADV_KEEPONFORK));
    SUCCEEDS(CHILD(EQUAL(pages[0], 1)));
    FAILS(madvise(shared_pages(1), PAGE, MADV_WIPEONFORK), EINVAL);
}

TEST(remove_punches_a_hole_in_what_is_shared) {
    int fd = OK(memfd_create("holes", 0));
    OK(ftruncate(fd, 2 * PAGE));
    char *both[] = {shared_pages(2), OK(mmap(NULL, 2 * PAGE, READ_WRITE, MAP_SHARED, fd, 0))};
    for (int i = 0; i < COUNT(both); i++) {
        both[i][0] = both[i][PAGE] = 1;
        SUCCEEDS(CHILD(OK(madvise(both[i] + PAGE, PAGE, MADV_REMOVE))));
        EQUAL(fstat_of(fd).st_blocks, i * PAGE / 512);
        CHECK(both[i][0] == 1 && both[i][PAGE] == 0);
    }
    FAILS(madvise(private_pages(1), PAGE, MADV_REMOVE), EINVAL);
    FAILS(madvise(OK(mmap(NULL, PAGE, READ_WRITE, MAP_PRIVATE, fd, 0)), PAGE, MADV_REMOVE), EACCES);
}

TEST(free_is_for_private_anonymous_pages_and_a_write_cancels_it) {
    char *page = private_pages(1);
    PEEK(page) = 1;
    OK(madvise(page, PAGE, MADV_FREE));
    PEEK(page) = 2;
    OK(madvise(page, PAGE, MADV_PAGEOUT));
    EQUAL(PEEK(page), 2);
    FAILS(madvise(shared_pages(1), PAGE, MADV_FREE), EINVAL);
}

TEST(populating_fetches_pages_or_says_why_not) {
    char *pages = private_pages(3);
    OK(madvise(pages, PAGE, MADV_POPULATE_WRITE));
    SAME_TEXT(residency(pages, 3), "100");
    OK(mprotect(pages, 3 * PAGE, PROT_READ));
    FAILS(madvise(pages, PAGE, MADV_POPULATE_WRITE), EINVAL);
    OK(madvise(pages + 2 * PAGE, PAGE, MADV_POPULATE_READ));
    SAME_TEXT(residency(pages, 3), "101");
    char *beyond = OK(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, OK(memfd_create("empty", 0)), 0));
    FAILS(madvise(beyond, PAGE, MADV_POPULATE_READ), EFAULT);
    SAME_TEXT(residency(OK(mmap(NULL, 2 * PAGE, READ_WRITE, ANONYMOUS | MAP_POPULATE, -1, 0)), 2), "11");
}

TEST(advice_is_taken_on_both_sides_of_a_hole) {
    char *pages = private_pages(3);
    pages[0] = pages[2 * PAGE] = 1;
    OK(munmap(pages + PAGE, PAGE));
    FAILS(madvise(pages, 3 * PAGE, MADV_DONTNEED), ENOMEM);
    CHECK(!pages[0] && !pages[2 * PAGE]);
    FAILS(madvise(pages, -PAGE, MADV_NORMAL), EINVAL);
}

TEST(hints_show_in_smaps) {
    char *page = fenced_pages(1);
    OK(madvise(page, PAGE, MADV_DONTDUMP));
    OK(madvise(page, PAGE, MADV_SEQUENTIAL));
    OK(madvise(page, PAGE, MADV_RANDOM));
    char *flags = strstr(smaps_of(page), "VmFlags:");
    CHECK(strstr(flags, " dd ") && strstr(flags, " rr ") && !strstr(flags, " sr "));
}

TEST(mlock_fetches_the_pages_around_its_bytes_and_counts_them_once) {
    char *pages = private_pages(4);
    OK(mlock(pages + PAGE - 1, 2));
    OK(mlock(pages, PAGE));
    OK(mlock2(pages + 3 * PAGE, PAGE, MLOCK_ONFAULT));
    SAME_TEXT(residency(pages, 4), "1100");
    EQUAL(locked(), 3 * PAGE);
    SUCCEEDS(CHILD(EQUAL(locked(), 0)));
    OK(munlock(pages, PAGE));
    OK(munmap(pages + 3 * PAGE, PAGE));
    EQUAL(locked(), PAGE);
    FAILS(mlock(pages + 3 * PAGE, PAGE), ENOMEM);
    FAILS(mlock2(pages, PAGE, 2), EINVAL);
}

TEST(locked_pages_cannot_be_thrown_away) {
    char *page = OK(mmap(NULL, PAGE, READ_WRITE, ANONYMOUS | MAP_LOCKED, -1, 0));
    *page = 1;
    FAILS(madvise(page, PAGE, MADV_DONTNEED), EINVAL);
    FAILS(madvise(page, PAGE, MADV_COLD), EINVAL);
    FAILS(msync(page, PAGE, MS_INVALIDATE), EBUSY);
    OK(madvise(page, PAGE, MADV_DONTNEED_LOCKED));
    EQUAL(PEEK(page), 0);
}

TEST(the_limit_on_locked_memory_binds_every_way_of_locking) {
    char *pages = private_pages(5);
    SUCCEEDS(CHILD(limit_locking(0); FAILS(mlock(pages, PAGE), EPERM); FAILS(mlockall(MCL_FUTURE), EPERM)));
    limit_locking(4 * PAGE);
    OK(mlock(pages, 3 * PAGE));
    OK(mlock(pages, 4 * PAGE));
    FAILS(mlock(pages, 5 * PAGE), ENOMEM);
    FAILS(mmap(NULL, PAGE, READ_WRITE, ANONYMOUS | MAP_LOCKED, -1, 0), EAGAIN);
    FAILS(mremap(pages, 4 * PAGE, 5 * PAGE, MREMAP_MAYMOVE), EAGAIN);
    FAILS(mlockall(MCL_CURRENT), ENOMEM);
}

TEST(mlockall_reaches_present_and_future_mappings_until_munlockall) {
    char *before = private_pages(2);
    FAILS(mlockall(0), EINVAL);
    FAILS(mlockall(MCL_ONFAULT), EINVAL);
    OK(mlockall(MCL_CURRENT | MCL_FUTURE));
    SAME_TEXT(residency(before, 2), "11");
    SAME_TEXT(residency(private_pages(2), 2), "11");
    SUCCEEDS(CHILD(SAME_TEXT(residency(private_pages(2), 2), "00")));
    OK(munlockall());
    SAME_TEXT(residency(private_pages(2), 2), "00");
    EQUAL(locked(), 0);
}

TEST(advising_another_process_takes_a_capability) {
    struct iovec range = {private_pages(1), PAGE};
    int pidfd = OK(syscall(SYS_pidfd_open, CHILD(pause()), 0));
    FAILS(syscall(SYS_process_madvise, pidfd, &range, 1, MADV_COLD, 1), EINVAL);
    FAILS(syscall(SYS_process_madvise, pidfd, &range, 1, MADV_DONTNEED, 0), EINVAL);
    FAILS(syscall(SYS_process_madvise, 0, &range, 1, MADV_COLD, 0), EBADF);
    become_nobody();
    CHECK(syscall(SYS_process_madvise, pidfd, &range, 1, MADV_COLD, 0) == -1 && (errno == EPERM || errno == EACCES));
}
