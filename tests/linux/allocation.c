/* fallocate(2), and the calls that give advice on a file's storage. */
#include "harness.h"

static int new_file(void) { return OK(open("f", O_RDWR | O_CREAT, 0600)); }

static long pages_of(int fd) { return fstat_of(fd).st_blocks * 512 / PAGE; }

FILE_TEST(allocating_grows_a_file_and_keeps_its_bytes) {
    int fd = new_file();
    put(fd, "abc");
    OK(fallocate(fd, 0, 1, 2 * PAGE));
    CHECK(fstat_of(fd).st_size == 2 * PAGE + 1 && pages_of(fd) == 3);
    OK(fallocate(fd, 0, 0, 1));
    EQUAL(fstat_of(fd).st_size, 2 * PAGE + 1);
    SAME_TEXT(read_file("f"), "abc");
}

FILE_TEST(room_beyond_the_end_is_held_until_it_is_written_or_cut_off) {
    int fd = new_file();
    OK(fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, 4 * PAGE));
    CHECK(fstat_of(fd).st_size == 0 && pages_of(fd) == 4);
    EQUAL(write(fd, private_pages(2), PAGE + 1), PAGE + 1);
    CHECK(fstat_of(fd).st_size == PAGE + 1 && pages_of(fd) == 4);
    OK(ftruncate(fd, PAGE + 1));
    EQUAL(pages_of(fd), 2);
}

FILE_TEST(holes_are_punched_and_filled_under_a_mapping) {
    int fd = new_file();
    OK(ftruncate(fd, 4 * PAGE));
    char *mapped = OK(mmap(NULL, 4 * PAGE, READ_WRITE, MAP_SHARED, fd, 0));
    mapped[PAGE - 1] = 'x';
    OK(fallocate(fd, 0, 0, 4 * PAGE));
    CHECK(pages_of(fd) == 4 && mapped[PAGE - 1] == 'x');
    memset(mapped, 'y', 4 * PAGE);
    OK(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, PAGE - 1, PAGE + 2));
    CHECK(pages_of(fd) == 3 && lseek(fd, 0, SEEK_HOLE) == PAGE);
    CHECK(mapped[PAGE - 2] && !mapped[PAGE - 1] && !mapped[PAGE] && !mapped[2 * PAGE] && mapped[2 * PAGE + 1]);
}

FILE_TEST(a_range_can_be_zeroed) {
    int fd = new_file();
    char bytes[8];
    put(fd, "abcd");
    /* Not every file system of Linux has this mode. */
    if (fallocate(fd, FALLOC_FL_ZERO_RANGE, 2, 4) == -1) return EQUAL(errno, EOPNOTSUPP);
    EQUAL(pread(fd, bytes, 8, 0), 6);
    EQUAL(memcmp(bytes, "ab\0\0\0\0", 6), 0);
}

TEST(a_range_that_cannot_be_zeroed_keeps_its_bytes) {
    int fd = OK(memfd_create("sealed", MFD_ALLOW_SEALING));
    put(fd, "abcd");
    OK(fcntl(fd, F_ADD_SEALS, F_SEAL_GROW));
    EQUAL(fallocate(fd, FALLOC_FL_ZERO_RANGE, 0, PAGE), -1);
    OK(lseek(fd, 0, SEEK_SET));
    SAME_TEXT(read_to_end(fd), "abcd");
}

FILE_TEST(bad_allocations_are_refused) {
    int fd = new_file();
    FAILS(fallocate(fd, 0, 0, 0), EINVAL);
    FAILS(fallocate(fd, 0, INT64_MAX, 1), EFBIG);
    FAILS(fallocate(fd, FALLOC_FL_PUNCH_HOLE, 0, 1), EOPNOTSUPP);
    FAILS(fallocate(OK(open("f", O_RDONLY)), 0, 0, 1), EBADF);
    FAILS(fallocate(new_pipe(0).writer, 0, 0, 1), ESPIPE);
}

FILE_TEST(advice_is_checked_and_changes_nothing) {
    int fd = new_file(), pipe = new_pipe(0).reader;
    uint64_t hint = RWH_WRITE_LIFE_SHORT;
    OK(readahead(fd, 0, PAGE));
    FAILS(readahead(OK(open("f", O_WRONLY)), 0, PAGE), EBADF);
    FAILS(readahead(pipe, 0, PAGE), EINVAL);
    OK(sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE));
    FAILS(sync_file_range(fd, 0, 0, 8), EINVAL);
    FAILS(sync_file_range(fd, -1, 0, 0), EINVAL);
    FAILS(sync_file_range(pipe, 0, 0, 0), ESPIPE);
    OK(fcntl(fd, F_SET_RW_HINT, &hint));
    FAILS(fcntl(fd, F_SET_RW_HINT, &(uint64_t){6}), EINVAL);
    hint = 0;
    OK(fcntl(new_file(), F_GET_RW_HINT, &hint));
    EQUAL(hint, RWH_WRITE_LIFE_SHORT);
}
