/* /dev, and random numbers. */
#include "harness.h"
#include <sys/random.h>
#include <sys/sysmacros.h>

TEST(the_memory_devices_have_their_usual_numbers) {
    struct { char *path; int minor; } devices[] = {
        {"/dev/null", 3}, {"/dev/zero", 5}, {"/dev/full", 7}, {"/dev/random", 8},
        {"/dev/urandom", 9},
    };
    for (int i = 0; i < COUNT(devices); i++) {
        EQUAL(stat_of(devices[i].path).st_mode, S_IFCHR | 0666);
        EQUAL(stat_of(devices[i].path).st_rdev, makedev(1, devices[i].minor));
    }
}

TEST(null_is_empty_zero_is_endless_and_full_is_full) {
    long word = -1;
    write_file("/dev/null", "lost", 0);
    SAME_TEXT(read_file("/dev/null"), "");
    EQUAL(read(OK(open("/dev/zero", O_RDONLY)), &word, 8), 8);
    EQUAL(word, 0);
    FAILS(write(OK(open("/dev/full", O_WRONLY)), "x", 1), ENOSPC);
}

TEST(mapping_zero_gives_anonymous_memory) {
    char *page = OK(mmap(NULL, PAGE, READ_WRITE, MAP_PRIVATE, OK(open("/dev/zero", O_RDWR)), 0));
    EQUAL(PEEK(page + 9)++, 0);
}

TEST(stdin_stdout_and_fd_reopen_descriptors) {
    struct pipe pipe = new_pipe(0);
    OK(dup2(pipe.reader, STDIN_FILENO));
    OK(dup2(pipe.writer, STDOUT_FILENO));
    write_file("/dev/stdout", "one ", 0);
    write_file(format("/dev/fd/%d", pipe.writer), "two", 0);
    char text[16] = {0};
    OK(read(OK(open("/dev/stdin", O_RDONLY)), text, 15));
    SAME_TEXT(text, "one two");
}

TEST(shm_holds_shared_memory_objects) {
    put(OK(shm_open("/object", O_RDWR | O_CREAT | O_EXCL, 0600)), "abc");
    SAME_TEXT(read_file("/dev/shm/object"), "abc");
    OK(shm_unlink("/object"));
}

static void check_every_value_occurs(const unsigned char *bytes, int size) {
    for (int value = 0; value < 256; value++) CHECK(memchr(bytes, value, size));
}

TEST(getrandom_and_urandom_fill_the_whole_buffer) {
    unsigned char *first = private_pages(16), *second = private_pages(16);
    EQUAL(getrandom(first, 16 * PAGE, 0), 16 * PAGE);
    EQUAL(read(OK(open("/dev/urandom", O_RDONLY)), second, 16 * PAGE), 16 * PAGE);
    check_every_value_occurs(first + 12 * PAGE, 4 * PAGE);
    check_every_value_occurs(second + 12 * PAGE, 4 * PAGE);
    CHECK(memcmp(first, second, 16));
    FAILS(syscall(SYS_getrandom, first, 1, 0x100), EINVAL);
}

TEST(a_child_draws_other_random_numbers_than_its_parent) {
    long *drawn = shared_pages(1);
    SUCCEEDS(CHILD(EQUAL(getrandom(&drawn[0], 8, GRND_NONBLOCK), 8)));
    EQUAL(getrandom(&drawn[1], 8, GRND_NONBLOCK), 8);
    CHECK(drawn[0] != drawn[1]);
}
