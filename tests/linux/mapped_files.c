/* mmap(2) of files. */
#include "harness.h"

static int file_holding(const char *text) {
    write_file("file", text, 0600);
    return OK(open("file", O_RDWR));
}

static char *map(int fd, int pages, int sharing) {
    return OK(mmap(NULL, pages * PAGE, READ_WRITE, sharing, fd, 0));
}

FILE_TEST(a_shared_mapping_agrees_with_read_and_write) {
    int fd = file_holding("abc");
    char *bytes = map(fd, 1, MAP_SHARED);
    bytes[0] = 'X';
    SAME_TEXT(read_file("file"), "Xbc");
    EQUAL(pwrite(fd, "YZ", 2, 2), 2);
    SAME_TEXT(bytes, "XbYZ");
    SUCCEEDS(CHILD(map(fd, 1, MAP_SHARED)[1] = '-'));
    OK(msync(bytes, PAGE, MS_SYNC));
    SAME_TEXT(bytes, "X-YZ");
}

FILE_TEST(a_private_mapping_keeps_its_writes_until_dontneed) {
    char *bytes = map(file_holding("abc"), 1, MAP_PRIVATE);
    bytes[0] = 'X';
    SAME_TEXT(read_file("file"), "abc");
    SUCCEEDS(CHILD(SAME_TEXT(bytes, "Xbc")));
    OK(madvise(bytes, PAGE, MADV_DONTNEED));
    SAME_TEXT(bytes, "abc");
}

FILE_TEST(a_mapping_outlives_its_descriptor_and_name) {
    int fd = file_holding("abc");
    char *bytes = map(fd, 1, MAP_SHARED);
    OK(close(fd));
    OK(unlink("file"));
    write_file("file", "other", 0600);
    SAME_TEXT(bytes, "abc");
}

FILE_TEST(pages_past_the_end_give_sigbus_until_the_file_grows) {
    int fd = file_holding("abc");
    char *bytes = map(fd, 2, MAP_SHARED);
    EQUAL(bytes[PAGE - 1], 0);
    DIES_OF(CHILD(PEEK(bytes + PAGE)), SIGBUS);
    FAILS(write(new_pipe(0).writer, bytes + PAGE, 1), EFAULT);
    EQUAL(pwrite(fd, "z", 1, PAGE), 1);
    EQUAL(bytes[PAGE], 'z');
}

FILE_TEST(truncation_takes_pages_from_every_mapping) {
    int fd = file_holding("abc");
    char *shared = map(fd, 1, MAP_SHARED), *private = map(fd, 1, MAP_PRIVATE);
    DIES_OF(CHILD(PEEK(shared); OK(ftruncate(fd, 0)); PEEK(shared)), SIGBUS);
    put(fd, "abc");
    DIES_OF(CHILD(PEEK(private); OK(ftruncate(fd, 0)); PEEK(private)), SIGBUS);
}

FILE_TEST(a_mapping_gets_no_more_access_than_its_descriptor) {
    write_file("file", "abc", 0600);
    int read_only = OK(open("file", O_RDONLY));
    FAILS(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, read_only, 0), EACCES);
    FAILS(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, OK(open("file", O_WRONLY)), 0), EACCES);
    FAILS(mprotect(OK(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, read_only, 0)), PAGE, READ_WRITE),
          EACCES);
    FAILS(syscall(SYS_mmap, NULL, PAGE, PROT_READ, MAP_SHARED, read_only, 1), EINVAL);
    FAILS(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, new_pipe(0).reader, 0), ENODEV);
}

FILE_TEST(a_file_can_be_read_and_written_through_its_own_mapping) {
    int fd = file_holding("abc");
    OK(ftruncate(fd, 3 * PAGE));
    char *bytes = map(fd, 3, MAP_SHARED);
    EQUAL(pread(fd, bytes + PAGE, 3, 0), 3);
    EQUAL(pwrite(fd, bytes, 3, 2 * PAGE), 3);
    SAME_TEXT(bytes + PAGE, "abc");
    SAME_TEXT(bytes + 2 * PAGE, "abc");
}

FILE_TEST(a_store_through_a_shared_mapping_changes_the_time_of_modification) {
    write_file("f", "text", 0600);
    int fd = OK(open("f", O_RDWR));
    for (int synchronises = 0; synchronises < 2; synchronises++) {
        char *readable = OK(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0));
        char *writable = OK(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, fd, 0));
        OK(futimens(fd, (struct timespec[]){{1, 0}, {1, 0}}));
        OK(munmap(readable, PAGE));
        EQUAL(fstat_of(fd).st_mtime, 1);
        *writable = 'n';
        OK(synchronises ? msync(writable, PAGE, MS_SYNC) : munmap(writable, PAGE));
        CHECK(fstat_of(fd).st_mtime > 1);
    }
}
