/* RLIMIT_AS, RLIMIT_DATA and RLIMIT_STACK, and mappings that grow or move. */
#include "proc.h"

static void set_limit(int resource, long soft) {
    struct rlimit limit;
    OK(getrlimit(resource, &limit));
    OK(setrlimit(resource, &(struct rlimit){soft, limit.rlim_max}));
}

static void *map(long size, int protection, int flags) { return mmap(NULL, size, protection, flags, -1, 0); }

static void use_stack(long size) {
    volatile char frame[size];
    for (long i = size - 1; i >= 0; i -= 16 * PAGE) frame[i] = 1;
    EQUAL(frame[size - 1], 1);
}

TEST(the_limit_on_addresses_counts_every_mapping) {
    set_limit(RLIMIT_AS, field("/proc/self/status", "VmSize") * 1024 + 5 * MEBIBYTE);
    char *first = OK(map(4 * MEBIBYTE, PROT_NONE, ANONYMOUS));
    FAILS(map(2 * MEBIBYTE, PROT_NONE, ANONYMOUS), ENOMEM);
    FAILS(mremap(first, 4 * MEBIBYTE, 6 * MEBIBYTE, MREMAP_MAYMOVE), ENOMEM);
    FAILS(sbrk(2 * MEBIBYTE), ENOMEM);
    OK(mmap(first, 4 * MEBIBYTE, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0));
    OK(munmap(first, 4 * MEBIBYTE));
    OK(map(2 * MEBIBYTE, PROT_NONE, ANONYMOUS));
}

TEST(the_limit_on_data_counts_only_private_writable_mappings) {
    set_limit(RLIMIT_DATA, field("/proc/self/status", "VmData") * 1024 + 2 * MEBIBYTE);
    FAILS(map(4 * MEBIBYTE, READ_WRITE, ANONYMOUS), ENOMEM);
    FAILS(sbrk(4 * MEBIBYTE), ENOMEM);
    OK(map(4 * MEBIBYTE, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS));
    char *reserved = OK(map(4 * MEBIBYTE, PROT_READ, ANONYMOUS));
    FAILS(mprotect(reserved, 4 * MEBIBYTE, READ_WRITE), ENOMEM);
    OK(mprotect(reserved, MEBIBYTE, READ_WRITE));
}

TEST(a_new_limit_on_the_stack_holds_at_once) {
    DIES_OF(CHILD(set_limit(RLIMIT_STACK, MEBIBYTE); use_stack(2 * MEBIBYTE)), SIGSEGV);
    CHECK(field("/proc/self/status", "VmStk") < 1024);
    set_limit(RLIMIT_STACK, 32 * MEBIBYTE);
    use_stack(24 * MEBIBYTE);
    CHECK(field("/proc/self/status", "VmStk") > 23 * 1024);
}

TEST(a_mapping_that_grows_down_stops_short_of_its_neighbour) {
    char *floor = OK(map(4 * MEBIBYTE, READ_WRITE, ANONYMOUS)), *top = floor + 4 * MEBIBYTE - PAGE;
    OK(munmap(floor + PAGE, 4 * MEBIBYTE - PAGE));
    OK(mmap(top, PAGE, READ_WRITE, ANONYMOUS | MAP_FIXED | MAP_GROWSDOWN, -1, 0));
    PEEK(top - 9 * PAGE) = 1;
    OK(msync(top - 9 * PAGE, 10 * PAGE, 0));
    DIES_OF(CHILD(PEEK(floor + 2 * PAGE) = 1), SIGSEGV);
    OK(mprotect(top, PAGE, PROT_READ | PROT_GROWSDOWN));
    DIES_OF(CHILD(PEEK(top - 9 * PAGE) = 1), SIGSEGV);
    FAILS(mprotect(floor, PAGE, PROT_READ | PROT_GROWSDOWN), EINVAL);
}

TEST(map_32bit_gives_an_address_below_two_gibibytes) {
    CHECK((long)OK(mmap((void *)(1L << 40), PAGE, READ_WRITE, ANONYMOUS | MAP_32BIT, -1, 0)) < 1L << 31);
}

TEST(a_sanitizer_s_shadow_costs_only_what_is_touched) {
    long size = 14L << 40, before = field("/proc/self/status", "VmRSS");
    char *shadow = OK(mmap((void *)(2L << 40), size, READ_WRITE, ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0));
    OK(madvise(shadow, size, MADV_DONTDUMP));
    OK(madvise(shadow, size, MADV_NOHUGEPAGE));
    shadow[0] = shadow[size - 1] = 1;
    EQUAL(field_in(smaps_of(shadow), "Rss"), 8);
    SUCCEEDS(CHILD(EQUAL(shadow[size - 1], 1)));
    CHECK(field("/proc/self/status", "VmRSS") < before + 8192);
    OK(madvise(shadow, size, MADV_DONTNEED));
    EQUAL(PEEK(shadow), 0);
}

TEST(mremap_can_leave_the_old_range_mapped_and_empty) {
    char *old = strcpy(private_pages(1), "moved");
    char *new = (char *)OK(syscall(SYS_mremap, old, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, 0));
    SAME_TEXT(new, "moved");
    EQUAL(PEEK(old), 0);
    FAILS(syscall(SYS_mremap, old, PAGE, 2 * PAGE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, 0), EINVAL);
}

TEST(mremap_of_no_bytes_maps_shared_pages_a_second_time) {
    char *first = shared_pages(2), *second = OK(mremap(first + PAGE, 0, PAGE, MREMAP_MAYMOVE));
    PEEK(second) = 7;
    EQUAL(PEEK(first + PAGE), 7);
    FAILS(mremap(private_pages(1), 0, PAGE, MREMAP_MAYMOVE), EINVAL);
}

TEST(remap_file_pages_rearranges_a_shared_mapping) {
    char *pages = shared_pages(3);
    for (int i = 0; i < 3; i++) pages[i * PAGE] = 'a' + i;
    OK(remap_file_pages(pages, PAGE, 0, 2, 0));
    OK(remap_file_pages(pages + 2 * PAGE, PAGE, 0, 0, 0));
    CHECK(PEEK(pages) == 'c' && PEEK(pages + PAGE) == 'b' && PEEK(pages + 2 * PAGE) == 'a');
    FAILS(remap_file_pages(pages, PAGE, PROT_READ, 0, 0), EINVAL);
    FAILS(remap_file_pages(private_pages(1), PAGE, 0, 0, 0), EINVAL);
}

TEST(a_protection_key_must_have_been_allocated) {
    char *page = private_pages(1);
    FAILS(pkey_alloc(1, 0), EINVAL);
    FAILS(pkey_free(9), EINVAL);
    FAILS(pkey_mprotect(page, PAGE, PROT_READ, 9), EINVAL);
    OK(syscall(SYS_pkey_mprotect, page, PAGE, PROT_READ, -1));
    DIES_OF(CHILD(PEEK(page) = 1), SIGSEGV);
}
