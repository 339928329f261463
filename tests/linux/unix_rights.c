/* Descriptors and credentials that pass over Unix sockets. See unix(7) and cmsg(3). */
#include "sockets.h"

struct letter {
    struct msghdr header;
    struct iovec vector;
    char text[16];
    _Alignas(struct cmsghdr) char control[2048];
};

static struct letter *new_letter(size_t control_size) {
    struct letter *letter = calloc(1, sizeof *letter);
    letter->vector = (struct iovec){letter->text, sizeof letter->text - 1};
    letter->header = (struct msghdr){NULL, 0, &letter->vector, 1, letter->control, control_size, 0};
    return letter;
}

static long send_control(int fd, int type, const void *data, size_t size) {
    struct letter *letter = new_letter(CMSG_SPACE(size));
    struct cmsghdr *control = CMSG_FIRSTHDR(&letter->header);
    *control = (struct cmsghdr){CMSG_LEN(size), SOL_SOCKET, type};
    memcpy(CMSG_DATA(control), data, size);
    letter->vector = (struct iovec){"F", 1};
    return sendmsg(fd, &letter->header, 0);
}

static void send_file(int fd, int file) { OK(send_control(fd, SCM_RIGHTS, &file, sizeof file)); }

static struct letter *next_letter(int fd, size_t control_size, int flags) {
    struct letter *letter = new_letter(control_size);
    OK(recvmsg(fd, &letter->header, flags));
    return letter;
}

static void *enclosed(struct letter *letter, int type, size_t size) {
    struct msghdr *header = &letter->header;
    for (struct cmsghdr *it = CMSG_FIRSTHDR(header); it; it = CMSG_NXTHDR(header, it))
        if (it->cmsg_type == type && it->cmsg_len == CMSG_LEN(size)) return CMSG_DATA(it);
    FAIL("no control message of type %d has %zu bytes", type, size);
}

static int file_in(struct letter *letter) { return *(int *)enclosed(letter, SCM_RIGHTS, 4); }

TEST(a_file_arrives_open_with_its_position) {
    for (int *type = (int[]){SOCK_STREAM, SOCK_DGRAM, SOCK_SEQPACKET, 0}; *type; type++) {
        struct pair pair = unix_pair(*type);
        SUCCEEDS(CHILD({
            int file = OK(open("/etc/passwd", O_RDONLY));
            OK(lseek(file, 3, SEEK_SET));
            send_file(pair.near, file);
        }));
        int peeked = file_in(next_letter(pair.far, 64, MSG_PEEK));
        int file = file_in(next_letter(pair.far, 64, MSG_CMSG_CLOEXEC));
        CHECK(fcntl(peeked, F_GETFD) == 0 && fcntl(file, F_GETFD) == FD_CLOEXEC);
        EQUAL(lseek(peeked, 1, SEEK_CUR), 4);
        EQUAL(lseek(file, 0, SEEK_CUR), 4);
    }
}

TEST(a_read_of_a_stream_ends_with_the_bytes_that_bring_files) {
    struct pair pair = unix_pair(SOCK_STREAM);
    put(pair.near, "a"), send_file(pair.near, STDIN_FILENO), put(pair.near, "b");
    struct letter *letter = next_letter(pair.far, 64, 0);
    SAME_TEXT(letter->text, "aF");
    CHECK(file_in(letter) > pair.far);
    letter = next_letter(pair.far, 64, 0);
    CHECK(!strcmp(letter->text, "b") && letter->header.msg_controllen == 0);
}

TEST(files_that_find_no_room_or_no_reader_are_closed) {
    struct pair pair = unix_pair(SOCK_STREAM);
    struct pipe pipe = new_pipe(0);
    OK(send_control(pair.near, SCM_RIGHTS, (int[]){STDIN_FILENO, pipe.writer}, 2 * sizeof(int)));
    send_file(pair.near, pipe.writer), send_file(pair.near, pipe.writer);
    close(pipe.writer);
    struct letter *letter = next_letter(pair.far, CMSG_LEN(sizeof(int)), 0);
    CHECK(file_in(letter) >= 0 && letter->header.msg_flags == MSG_CTRUNC);
    SAME_TEXT(received(pair.far, 0), "F");
    EQUAL(events_of(pipe.reader), 0);
    close(pair.far);
    EQUAL(events_of(pipe.reader), POLLHUP);
}

TEST(a_file_that_a_time_stamp_leaves_no_room_for_is_closed) {
    struct pair pair = unix_pair(SOCK_DGRAM);
    struct pipe pipe = new_pipe(0);
    set_option(pair.far, SOL_SOCKET, SO_TIMESTAMP, 1);
    send_file(pair.near, pipe.writer);
    close(pipe.writer);
    struct letter *letter = next_letter(pair.far, CMSG_SPACE(sizeof(struct timeval)), 0);
    enclosed(letter, SCM_TIMESTAMP, sizeof(struct timeval));
    EQUAL(letter->header.msg_flags, MSG_CTRUNC);
    EQUAL(events_of(pipe.reader), POLLHUP);
}

TEST(bad_control_messages_are_refused) {
    struct pair pair = unix_pair(SOCK_STREAM);
    FAILS(send_control(pair.near, SCM_RIGHTS, &(int){99}, sizeof(int)), EBADF);
    FAILS(send_control(pair.near, SCM_RIGHTS, (int[254]){0}, sizeof(int[254])), EINVAL);
    FAILS(send_control(pair.near, 77, &(int){0}, sizeof(int)), EINVAL);
    struct letter *letter = new_letter(32);
    *CMSG_FIRSTHDR(&letter->header) = (struct cmsghdr){33, SOL_SOCKET, SCM_RIGHTS};
    FAILS(sendmsg(pair.near, &letter->header, 0), EINVAL);
    NOTHING_WAITS(pair.far);
}

TEST(too_many_files_in_flight_are_refused) {
    struct pair pair = unix_pair(SOCK_STREAM);
    become_nobody();
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){20, 20}));
    for (int sent = 0; send_control(pair.near, SCM_RIGHTS, &(int){0}, sizeof(int)) == 1; sent++)
        CHECK(sent <= 20);
    EQUAL(errno, ETOOMANYREFS);
}

/* Closing any Unix socket starts a collection. */
static void collect(void) { close(OK(socket(AF_UNIX, SOCK_STREAM, 0))); }

TEST(sockets_that_hold_only_each_other_are_collected) {
    struct pair cycle = unix_pair(SOCK_STREAM), keeper = unix_pair(SOCK_STREAM);
    struct pipe pipe = new_pipe(0);
    send_file(cycle.near, cycle.near), send_file(cycle.far, cycle.far);
    send_file(cycle.near, pipe.writer), send_file(keeper.near, cycle.near);
    close(cycle.near), close(cycle.far), close(pipe.writer);
    collect();
    nap();
    EQUAL(events_of(pipe.reader), 0);

    int near = file_in(next_letter(keeper.far, 64, 0));
    EQUAL(asked(near, FIONREAD), 1);
    close(near);
    WAIT_UNTIL((collect(), events_of(pipe.reader) == POLLHUP));
}

TEST(a_listener_that_waits_in_its_own_backlog_is_collected) {
    int listener = listening(SOCK_STREAM, unix_name("@self"));
    int client = connected(SOCK_STREAM, unix_name("@self"));
    send_file(client, listener);
    close(listener);
    WAIT_UNTIL((collect(), events_of(client) & POLLHUP));
}

TEST(a_long_chain_of_sockets_in_flight_is_closed_from_its_end) {
    struct pipe pipe = new_pipe(0);
    int last = pipe.writer;
    for (int i = 0; i < 600; i++) {
        struct pair pair = unix_pair(SOCK_DGRAM);
        send_file(pair.near, last);
        close(last), close(pair.near);
        last = pair.far;
    }
    EQUAL(events_of(pipe.reader), 0);
    close(last);
    SAME_TEXT(read_to_end(pipe.reader), "");
}

static struct ucred peer_credentials(int fd) {
    struct ucred who;
    OK(getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &who, &(socklen_t){sizeof who}));
    return who;
}

TEST(each_side_learns_who_connected_or_listened) {
    int listener = listening(SOCK_STREAM, unix_name("@who"));
    pid_t client = CHILD({
        become_nobody();
        struct ucred who = peer_credentials(connected(SOCK_STREAM, unix_name("@who")));
        CHECK(who.pid == getppid() && who.uid == 0 && who.gid == 0);
    });
    struct ucred who = peer_credentials(OK(accept(listener, NULL, NULL)));
    CHECK(who.pid == client && who.uid == NOBODY && who.gid == NOBODY);
    SUCCEEDS(client);
}

TEST(credentials_come_with_each_author_and_only_root_may_choose_them) {
    struct pair pair = unix_pair(SOCK_STREAM);
    set_option(pair.far, SOL_SOCKET, SO_PASSCRED, 1);
    OK(send_control(pair.near, SCM_CREDENTIALS, &(struct ucred){getpid(), 7, 8}, 12));
    pid_t child = CHILD({
        become_nobody();
        FAILS(send_control(pair.near, SCM_CREDENTIALS, &(struct ucred){getpid(), 0, 0}, 12), EPERM);
        put(pair.near, "child");
    });
    SUCCEEDS(child);
    struct letter *letter = next_letter(pair.far, 64, 0);
    struct ucred *who = enclosed(letter, SCM_CREDENTIALS, sizeof *who);
    CHECK(!strcmp(letter->text, "F") && who->uid == 7 && who->gid == 8);
    who = enclosed(next_letter(pair.far, 64, 0), SCM_CREDENTIALS, sizeof *who);
    CHECK(who->pid == child && who->uid == NOBODY);
}
