/* pipe(7) and fifo(7). */
#include "harness.h"
#include <sys/ioctl.h>

TEST(a_reader_gets_what_is_there_and_then_the_end) {
    char bytes[8];
    int waiting;
    struct pipe pipe = new_pipe(0);
    put(pipe.writer, "ab");
    put(pipe.writer, "c");
    OK(ioctl(pipe.reader, FIONREAD, &waiting));
    EQUAL(waiting, 3);
    EQUAL(read(pipe.reader, bytes, 8), 3);
    CHILD(nap(); put(pipe.writer, "late"));
    close(pipe.writer);
    SAME_TEXT(read_to_end(pipe.reader), "late");
}

TEST(a_pipe_has_no_offset) {
    struct pipe pipe = new_pipe(0);
    CHECK(S_ISFIFO(fstat_of(pipe.reader).st_mode));
    FAILS(lseek(pipe.reader, 0, SEEK_SET), ESPIPE);
    FAILS(pwrite(pipe.writer, "x", 1, 0), ESPIPE);
    FAILS(write(pipe.reader, "x", 1), EBADF);
    FAILS(pipe2((int[2]){0}, O_APPEND), EINVAL);
}

TEST(writing_without_a_reader_raises_sigpipe) {
    struct pipe pipe = new_pipe(0);
    close(pipe.reader);
    DIES_OF(CHILD(put(pipe.writer, "x")), SIGPIPE);
    signal(SIGPIPE, SIG_IGN);
    FAILS(write(pipe.writer, "x", 1), EPIPE);
}

TEST(closing_the_reader_wakes_a_blocked_writer) {
    struct pipe pipe = new_pipe(0);
    pid_t writer = CHILD(close(pipe.reader); for (;;) put(pipe.writer, "0123456789abcdef"));
    nap();
    close(pipe.reader);
    DIES_OF(writer, SIGPIPE);
}

TEST(a_non_blocking_pipe_takes_its_capacity_and_no_more) {
    char *bytes = private_pages(256);
    struct pipe pipe = new_pipe(O_NONBLOCK);
    FAILS(read(pipe.reader, bytes, 1), EAGAIN);
    EQUAL(write(pipe.writer, bytes, 256 * PAGE), OK(fcntl(pipe.writer, F_GETPIPE_SZ)));
    FAILS(write(pipe.writer, bytes, 1), EAGAIN);
    EQUAL(read(pipe.reader, bytes, 10), 10);
    FAILS(write(pipe.writer, bytes, PIPE_BUF), EAGAIN);
}

TEST(a_large_write_blocks_until_all_of_it_is_taken) {
    char *text = private_pages(257);
    struct pipe pipe = new_pipe(0);
    for (int i = 0; i < 256 * PAGE; i++) text[i] = 1 + i % 251;
    pid_t writer = CHILD(put(pipe.writer, text));
    close(pipe.writer);
    EQUAL(strcmp(read_to_end(pipe.reader), text), 0);
    SUCCEEDS(writer);
}

TEST(an_interrupted_write_reports_what_it_wrote) {
    keep_interrupting(SA_RESTART);
    long written = OK(write(new_pipe(0).writer, private_pages(256), 256 * PAGE));
    CHECK(written > 0 && written < 256 * PAGE);
}

TEST(writes_of_up_to_pipe_buf_never_interleave) {
    enum { WRITERS = 4, RECORDS = 50, SIZE = PIPE_BUF - 96 };
    struct pipe pipe = new_pipe(0);
    for (int i = 0; i < WRITERS; i++)
        CHILD({
            char *record = memset(private_pages(1), 'a' + i, SIZE);
            for (int n = 0; n < RECORDS; n++) put(pipe.writer, record);
        });
    close(pipe.writer);
    char *all = read_to_end(pipe.reader);
    EQUAL(strlen(all), WRITERS * RECORDS * SIZE);
    for (int i = 0; all[i]; i++) EQUAL(all[i], all[i - i % SIZE]);
}

FILE_TEST(opening_a_fifo_waits_for_the_other_end) {
    OK(mkfifo("fifo", 0600));
    EQUAL(stat_of("fifo").st_mode, S_IFIFO | 0600);
    pid_t writer = CHILD(nap(); write_file("fifo", "reader first", 0));
    SAME_TEXT(read_file("fifo"), "reader first");
    SUCCEEDS(writer);
    CHILD(write_file("fifo", "writer first", 0));
    nap();
    SAME_TEXT(read_file("fifo"), "writer first");
}

FILE_TEST(a_non_blocking_fifo_opens_for_writing_only_with_a_reader) {
    OK(mkfifo("fifo", 0600));
    FAILS(open("fifo", O_WRONLY | O_NONBLOCK), ENXIO);
    int reader = OK(open("fifo", O_RDONLY | O_NONBLOCK));
    SAME_TEXT(read_to_end(reader), "");
    OK(open("fifo", O_WRONLY | O_NONBLOCK));
}

TEST(a_pipe_with_o_direct_keeps_its_writes_apart) {
    char *bytes = private_pages(2);
    struct pipe pipe = new_pipe(O_DIRECT | O_NONBLOCK);
    put(pipe.writer, "first");
    put(pipe.writer, "second");
    EQUAL(write(pipe.writer, bytes, PIPE_BUF + 1), PIPE_BUF + 1);
    EQUAL(read(pipe.reader, bytes, 2), 2);
    EQUAL(read(pipe.reader, bytes, 100), 6);
    SAME_TEXT(bytes, "second");
    EQUAL(read(pipe.reader, bytes, 2 * PAGE), PIPE_BUF);
    EQUAL(read(pipe.reader, bytes, 2 * PAGE), 1);
    for (int i = 0; i < 16; i++) put(pipe.writer, "x");
    FAILS(write(pipe.writer, "x", 1), EAGAIN);
}

TEST(o_direct_can_be_turned_on_and_off) {
    char bytes[16];
    struct pipe pipe = new_pipe(0);
    OK(fcntl(pipe.writer, F_SETFL, O_DIRECT));
    put(pipe.writer, "packet");
    OK(fcntl(pipe.writer, F_SETFL, 0));
    put(pipe.writer, "a");
    put(pipe.writer, "b");
    EQUAL(read(pipe.reader, bytes, 16), 6);
    EQUAL(read(pipe.reader, bytes, 16), 2);
}

TEST(a_capacity_is_rounded_up_and_never_less_than_the_contents) {
    struct pipe pipe = new_pipe(O_NONBLOCK);
    EQUAL(fcntl(pipe.reader, F_SETPIPE_SZ, 1), PAGE);
    EQUAL(fcntl(pipe.reader, F_SETPIPE_SZ, 17 * PAGE), 32 * PAGE);
    EQUAL(write(pipe.writer, private_pages(40), 40 * PAGE), 32 * PAGE);
    FAILS(fcntl(pipe.reader, F_SETPIPE_SZ, PAGE), EBUSY);
    become_nobody();
    FAILS(fcntl(pipe.reader, F_SETPIPE_SZ, 2 << 20), EPERM);
}

FILE_TEST(a_fifo_keeps_the_times_of_its_reads_and_writes) {
    OK(mkfifo("fifo", 0600));
    int fd = OK(open("fifo", O_RDWR));
    OK(futimens(fd, (struct timespec[]){{1, 0}, {1, 0}}));
    put(fd, "x");
    CHECK(fstat_of(fd).st_mtime > 1 && fstat_of(fd).st_atime == 1);
    EQUAL(read(fd, &(char){0}, 1), 1);
    CHECK(fstat_of(fd).st_atime > 1);
}
