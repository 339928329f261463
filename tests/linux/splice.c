/* splice(2), tee(2), vmsplice(2), sendfile(2) and copy_file_range(2). */
#include "harness.h"
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>

static struct pipe holding(const char *text) {
    struct pipe pipe = new_pipe(0);
    put(pipe.writer, text);
    return pipe;
}

static char *contents(struct pipe pipe) {
    close(pipe.writer);
    return read_to_end(pipe.reader);
}

static int file_of(const char *path, const char *text) {
    write_file(path, text, 0600);
    return OK(open(path, O_RDWR));
}

static char *long_text(long length) {
    char *text = private_pages(length / PAGE + 1);
    for (long i = 0; i < length; i++) text[i] = 1 + i % 251;
    return text;
}

FILE_TEST(splice_moves_either_the_offset_or_the_position) {
    int file = file_of("f", "abcdef");
    struct pipe pipe = new_pipe(0);
    off_t offset = 4;
    EQUAL(splice(file, &offset, pipe.writer, NULL, 100, 0), 2);
    EQUAL(splice(file, &offset, pipe.writer, NULL, 100, 0), 0);
    EQUAL(splice(file, NULL, pipe.writer, NULL, 3, 0), 3);
    EQUAL(splice(pipe.reader, NULL, file, &offset, 2, 0), 2);
    EQUAL(splice(pipe.reader, NULL, file, NULL, 100, 0), 3);
    CHECK(offset == 8 && lseek(file, 0, SEEK_CUR) == 6);
    SAME_TEXT(read_file("f"), "abcabcef");
}

TEST(splice_between_pipes_consumes_and_tee_does_not) {
    struct pipe from = holding("abcdef"), to = new_pipe(0);
    EQUAL(tee(from.reader, to.writer, 100, 0), 6);
    EQUAL(splice(from.reader, NULL, to.writer, NULL, 2, 0), 2);
    SAME_TEXT(contents(from), "cdef");
    EQUAL(splice(from.reader, NULL, to.writer, NULL, 2, 0), 0);
    EQUAL(tee(from.reader, to.writer, 2, 0), 0);
    SAME_TEXT(contents(to), "abcdefab");
}

TEST(bytes_that_stay_in_a_pipe_are_no_new_event) {
    struct pipe from = holding("abcdef"), to = new_pipe(0);
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    int epoll = OK(epoll_create1(0));
    OK(epoll_ctl(epoll, EPOLL_CTL_ADD, from.reader, &event));
    EQUAL(epoll_wait(epoll, &event, 1, 0), 1);
    EQUAL(tee(from.reader, to.writer, 100, 0), 6);
    EQUAL(splice(from.reader, NULL, OK(open("/dev/null", O_WRONLY)), NULL, 2, 0), 2);
    EQUAL(epoll_wait(epoll, &event, 1, 0), 0);
}

TEST(a_reader_gets_what_a_blocked_splice_leaves) {
    struct pipe from = holding("abcdef");
    int pair[2];
    char *page = private_pages(1);
    close(from.writer);
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    while (send(pair[0], page, PAGE, MSG_DONTWAIT) > 0) {}
    pid_t splicer = CHILD(splice(from.reader, NULL, pair[0], NULL, 6, 0));
    nap();
    CHILD(nap(); kill(splicer, SIGKILL));
    struct pollfd watch = {from.reader, POLLIN, 0};
    CHECK(poll(&watch, 1, -1) == 1 && watch.revents & POLLIN);
    SAME_TEXT(read_to_end(from.reader), "abcdef");
}

TEST(a_relay_between_sockets_loses_and_repeats_nothing) {
    int in[2], out[2];
    char *text = long_text(600000);
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, in));
    CHILD(put(in[0], text));
    close(in[0]);
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, out));
    pid_t relay = CHILD({
        struct pipe pipe = new_pipe(0);
        OK(fcntl(out[0], F_SETFL, O_NONBLOCK));
        for (long held; (held = OK(splice(in[1], NULL, pipe.writer, NULL, 1 << 20, 0)));)
            while (held) {
                long sent = splice(pipe.reader, NULL, out[0], NULL, held, SPLICE_F_NONBLOCK);
                if (sent == -1 && errno == EAGAIN) OK(poll(&(struct pollfd){out[0], POLLOUT, 0}, 1, -1));
                else held -= OK(sent);
            }
    });
    close(out[0]);
    nap();
    EQUAL(strcmp(read_to_end(out[1]), text), 0);
    SUCCEEDS(relay);
}

FILE_TEST(splice_waits_for_a_pipe_unless_told_not_to) {
    int file = file_of("f", long_text(20 * PAGE));
    struct pipe empty = new_pipe(0), full = new_pipe(0);
    FAILS(splice(empty.reader, NULL, file, NULL, 1, SPLICE_F_NONBLOCK), EAGAIN);
    EQUAL(splice(file, NULL, full.writer, NULL, 20 * PAGE, 0), 16 * PAGE);
    FAILS(splice(file, NULL, full.writer, NULL, 1, SPLICE_F_NONBLOCK), EAGAIN);
    FAILS(tee(holding("x").reader, full.writer, 1, SPLICE_F_NONBLOCK), EAGAIN);
    CHILD(nap(); put(empty.writer, "late"));
    EQUAL(splice(empty.reader, NULL, file, NULL, 100, 0), 4);
    close(full.reader);
    DIES_OF(CHILD(splice(file, &(off_t){0}, full.writer, NULL, 1, 0)), SIGPIPE);
}

FILE_TEST(splice_refuses_what_it_cannot_join) {
    int file = file_of("f", "abc");
    struct pipe pipe = holding("x");
    FAILS(splice(file, NULL, file_of("g", ""), NULL, 1, 0), EINVAL);
    FAILS(splice(pipe.reader, NULL, pipe.writer, NULL, 1, 0), EINVAL);
    FAILS(splice(pipe.reader, &(off_t){0}, file, NULL, 1, 0), ESPIPE);
    FAILS(splice(pipe.writer, NULL, file, NULL, 1, 0), EBADF);
    FAILS(splice(pipe.reader, NULL, OK(open("f", O_WRONLY | O_APPEND)), NULL, 1, 0), EINVAL);
    FAILS(splice(pipe.reader, NULL, OK(eventfd(0, 0)), NULL, 8, 0), EINVAL);
    FAILS(splice(OK(open(".", O_RDONLY)), NULL, pipe.writer, NULL, 1, 0), EINVAL);
    FAILS(splice(file, &(off_t){-1}, pipe.writer, NULL, 1, 0), EINVAL);
    FAILS(splice(file, NULL, pipe.writer, NULL, 1, 0x100), EINVAL);
    FAILS(tee(file, pipe.writer, 1, 0), EINVAL);
    SAME_TEXT(contents(pipe), "x");
}

TEST(vmsplice_gathers_into_a_pipe_and_scatters_out_of_one) {
    struct pipe pipe = new_pipe(0);
    char first[2] = "", second[8] = "";
    EQUAL(vmsplice(pipe.writer, (struct iovec[]){{"ab", 2}, {"cd", 2}}, 2, 0), 4);
    EQUAL(vmsplice(pipe.reader, (struct iovec[]){{first, 1}, {second, 7}}, 2, 0), 4);
    SAME_TEXT(format("%s %s", first, second), "a bcd");
    struct iovec much = {private_pages(32), 32 * PAGE};
    FAILS(vmsplice(pipe.reader, &much, 1, SPLICE_F_NONBLOCK), EAGAIN);
    EQUAL(vmsplice(pipe.writer, &much, 1, 0), 16 * PAGE);
    FAILS(vmsplice(pipe.writer, &much, 1, SPLICE_F_NONBLOCK), EAGAIN);
    FAILS(vmsplice(OK(open("/dev/null", O_WRONLY)), &much, 1, 0), EBADF);
}

FILE_TEST(sendfile_gives_a_pipe_only_what_it_has_room_for) {
    int file = file_of("f", long_text(20 * PAGE)), pair[2];
    EQUAL(sendfile(new_pipe(0).writer, file, NULL, 20 * PAGE), 16 * PAGE);
    EQUAL(sendfile(file_of("g", ""), file, NULL, 20 * PAGE), 4 * PAGE);
    FAILS(sendfile(file, holding("x").reader, NULL, 1), EINVAL);
    struct pipe pipe = new_pipe(0);
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    EQUAL(sendfile(pair[0], file_of("h", "relayed"), &(off_t){2}, 100), 5);
    EQUAL(sendfile(pipe.writer, pair[1], NULL, 100), 5);
    SAME_TEXT(contents(pipe), "layed");
}

FILE_TEST(copy_file_range_copies_between_regular_files) {
    int from = file_of("f", "abcdef"), to = file_of("g", "......");
    off_t offset = 1;
    EQUAL(copy_file_range(from, &offset, to, NULL, 2, 0), 2);
    EQUAL(copy_file_range(from, NULL, to, &offset, 100, 0), 6);
    EQUAL(copy_file_range(from, NULL, to, NULL, 100, 0), 0);
    SAME_TEXT(read_file("g"), "bc.abcdef");
    FAILS(copy_file_range(from, &(off_t){0}, from, &(off_t){1}, 3, 0), EINVAL);
    FAILS(copy_file_range(from, NULL, new_pipe(0).writer, NULL, 1, 0), EINVAL);
    FAILS(copy_file_range(from, NULL, OK(open("g", O_WRONLY | O_APPEND)), NULL, 1, 0), EBADF);
    FAILS(copy_file_range(from, NULL, to, NULL, 1, 1), EINVAL);
}
