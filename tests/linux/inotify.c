/* inotify(7). */
#include "harness.h"
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/xattr.h>

#define NAMES (IN_CREATE | IN_DELETE | IN_MOVE | IN_DELETE_SELF | IN_MOVE_SELF)

static int watching(const char *path, uint32_t mask) {
    int fd = OK(inotify_init1(IN_NONBLOCK));
    EQUAL(inotify_add_watch(fd, path, mask), 1);
    return fd;
}

/* All that is queued, each as WATCH:EVENT or WATCH:EVENT:NAME, and with a slash for a folder. */
static char *events(int fd) {
    static const char *names[] = {"access", "modify", "attrib", "close_write", "close", "open", "from", "to",
                                  "create", "delete", "delete_self", "move_self", "", "unmount", "overflow", "ignored"};
    _Alignas(struct inotify_event) char bytes[4096];
    char *text = "";
    long length = read(fd, bytes, sizeof bytes);
    for (long at = 0; at < length;) {
        struct inotify_event *event = (void *)(bytes + at);
        text = format("%s%s%d:%s%s%s%s", text, at ? " " : "", event->wd, names[__builtin_ctz(event->mask)],
                      event->len ? ":" : "", event->len ? event->name : "", event->mask & IN_ISDIR ? "/" : "");
        at += sizeof *event + event->len;
    }
    return text;
}

FILE_TEST(a_folder_hears_of_the_whole_life_of_a_file) {
    int fd = watching(".", IN_ALL_EVENTS), file = OK(open("f", O_RDWR | O_CREAT, 0600));
    put(file, "x");
    EQUAL(pread(file, &(char){0}, 1, 0), 1);
    OK(fchmod(file, 0644));
    close(file);
    close(OK(open("f", O_RDONLY)));
    OK(unlink("f"));
    SAME_TEXT(events(fd), "1:create:f 1:open:f 1:modify:f 1:access:f 1:attrib:f 1:close_write:f "
                          "1:open:f 1:close:f 1:delete:f");
}

FILE_TEST(a_watch_hears_only_what_its_mask_asks_for) {
    write_file("f", "x", 0600);
    struct pollfd entry = {watching(".", IN_MODIFY), POLLIN, 0};
    read_file("f");
    listing(".");
    EQUAL(poll(&entry, 1, 0), 0);
    CHILD(nap(); put(OK(open("f", O_WRONLY | O_APPEND)), "y"));
    EQUAL(poll(&entry, 1, -1), 1);
    SAME_TEXT(events(entry.fd), "1:modify:f");
}

FILE_TEST(every_way_of_changing_a_file_is_reported) {
    write_file("f", "text", 0600);
    int fd = watching("f", IN_ACCESS | IN_MODIFY | IN_ATTRIB), file = OK(open("f", O_RDWR));
    struct timespec omit = {0, UTIME_OMIT}, then = {1, 0};
    struct pipe pipe = new_pipe(0);
#define GIVES(call, expected) ({ OK(call); SAME_TEXT(events(fd), expected); })
    GIVES(splice(file, NULL, pipe.writer, NULL, 4, 0), "1:access");
    GIVES(splice(pipe.reader, NULL, file, NULL, 4, 0), "1:modify");
    GIVES(read(file, &(char){0}, 1), "");
    GIVES(truncate("f", 2), "1:modify");
    GIVES(ftruncate(file, 1), "1:modify");
    GIVES(open("f", O_WRONLY | O_TRUNC), "1:modify");
    GIVES(fallocate(file, 0, 0, 10), "1:modify");
    GIVES(chown("f", 1, 1), "1:attrib");
    GIVES(link("f", "g"), "1:attrib");
    GIVES(unlink("g"), "1:attrib");
    GIVES(setxattr("f", "user.a", "b", 1, 0), "1:attrib");
    GIVES(futimens(file, NULL), "1:attrib");
    GIVES(futimens(file, ((struct timespec[]){then, omit})), "1:access");
    GIVES(futimens(file, ((struct timespec[]){omit, then})), "1:modify");
}

FILE_TEST(a_folder_is_reported_to_its_parent_and_to_itself) {
    int fd = watching(".", IN_ALL_EVENTS);
    OK(mkdir("d", 0700));
    EQUAL(inotify_add_watch(fd, "d", IN_ALL_EVENTS), 2);
    close(OK(open("d", O_RDONLY)));
    OK(rmdir("d"));
    SAME_TEXT(events(fd), "1:create:d/ 1:open:d/ 2:open/ 1:close:d/ 2:close/ 2:delete_self 2:ignored 1:delete:d/");
}

FILE_TEST(a_cookie_pairs_the_halves_of_a_rename) {
    struct { struct inotify_event event; char name[16]; } got[4];
    write_file("a", "", 0600);
    int fd = watching(".", IN_MOVE);
    OK(rename("a", "b"));
    OK(rename("b", "c"));
    EQUAL(read(fd, got, sizeof got), sizeof got);
    CHECK(got[0].event.cookie != 0 && got[0].event.cookie == got[1].event.cookie);
    CHECK(got[2].event.cookie != got[0].event.cookie && got[2].event.cookie == got[3].event.cookie);
}

FILE_TEST(a_watch_follows_its_file_and_ends_when_that_is_replaced) {
    OK(mkdir("d", 0700));
    write_file("a", "", 0600);
    write_file("d/b", "", 0600);
    int fd = watching(".", NAMES);
    EQUAL(inotify_add_watch(fd, "d", NAMES), 2);
    EQUAL(inotify_add_watch(fd, "a", NAMES), 3);
    EQUAL(inotify_add_watch(fd, "d/b", NAMES), 4);
    OK(rename("a", "d/b"));
    SAME_TEXT(events(fd), "1:from:a 2:to:b 3:move_self 4:delete_self 4:ignored");
    EQUAL(inotify_add_watch(fd, "d/b", NAMES), 3);
    write_file("c", "", 0600);
    OK(renameat2(AT_FDCWD, "c", AT_FDCWD, "d/b", RENAME_EXCHANGE));
    SAME_TEXT(events(fd), "1:create:c 1:from:c 2:to:b 2:from:b 1:to:c 3:move_self");
}

FILE_TEST(an_open_file_is_deleted_only_when_it_is_closed) {
    int file = OK(creat("f", 0600)), fd = watching("f", IN_DELETE_SELF | IN_CLOSE);
    int all = watching(".", IN_MODIFY), linked = watching(".", IN_MODIFY | IN_EXCL_UNLINK);
    OK(unlink("f"));
    put(file, "x");
    SAME_TEXT(events(fd), "");
    SAME_TEXT(events(all), "1:modify:f");
    SAME_TEXT(events(linked), "");
    close(file);
    SAME_TEXT(events(fd), "1:close_write 1:delete_self 1:ignored");
    FAILS(inotify_rm_watch(fd, 1), EINVAL);
}

FILE_TEST(a_second_watch_replaces_or_adds_to_the_first) {
    int fd = watching(".", IN_CREATE);
    EQUAL(inotify_add_watch(fd, ".", IN_DELETE), 1);
    OK(symlink("x", "l"));
    EQUAL(inotify_add_watch(fd, ".", IN_CREATE | IN_MASK_ADD), 1);
    OK(unlink("l"));
    OK(mkfifo("p", 0600));
    FAILS(inotify_add_watch(fd, ".", IN_CREATE | IN_MASK_CREATE), EEXIST);
    OK(inotify_rm_watch(fd, 1));
    OK(unlink("p"));
    SAME_TEXT(events(fd), "1:delete:l 1:create:p 1:ignored");
    EQUAL(inotify_add_watch(fd, ".", IN_CREATE | IN_ONESHOT), 2);
    OK(mkfifo("p", 0600));
    OK(mkfifo("q", 0600));
    SAME_TEXT(events(fd), "2:create:p 2:ignored");
}

FILE_TEST(bad_watches_are_refused) {
    write_file("f", "", 0600);
    OK(symlink("nowhere", "l"));
    int fd = OK(inotify_init1(IN_CLOEXEC));
    EQUAL(fcntl(fd, F_GETFD), FD_CLOEXEC);
    SAME_TEXT(link_target(format("/proc/self/fd/%d", fd)), "anon_inode:inotify");
    FAILS(inotify_init1(1), EINVAL);
    FAILS(inotify_add_watch(fd, "f", 0), EINVAL);
    FAILS(inotify_add_watch(fd, "f", IN_OPEN | IN_MASK_ADD | IN_MASK_CREATE), EINVAL);
    FAILS(inotify_add_watch(new_pipe(0).reader, "f", IN_OPEN), EINVAL);
    FAILS(inotify_add_watch(fd, "f", IN_OPEN | IN_ONLYDIR), ENOTDIR);
    FAILS(inotify_add_watch(fd, "l", IN_OPEN), ENOENT);
    OK(inotify_add_watch(fd, "l", IN_OPEN | IN_DONT_FOLLOW));
    become_nobody();
    FAILS(inotify_add_watch(fd, "f", IN_OPEN), EACCES);
}

FILE_TEST(equal_events_merge_and_a_read_gives_whole_ones) {
    int file = OK(creat("sixteen-letters-", 0600)), fd = watching(".", IN_MODIFY), waiting;
    char bytes[48];
    FAILS(read(fd, bytes, sizeof bytes), EAGAIN);
    put(file, "a");
    put(file, "b");
    OK(ioctl(fd, FIONREAD, &waiting));
    EQUAL(waiting, 48);
    FAILS(read(fd, bytes, 47), EINVAL);
    EQUAL(read(fd, bytes, 48), 48);
}

TEST(a_full_queue_reports_its_overflow_once) {
    long limit = atol(read_file("/proc/sys/fs/inotify/max_queued_events"));
    struct { int watch; uint32_t mask, cookie, length; } *got = calloc(limit + 9, sizeof *got);
    int file = OK(memfd_create("f", 0)), fd = watching(format("/proc/self/fd/%d", file), IN_ACCESS | IN_MODIFY);
    for (int i = 0; i < limit / 2 + 4; i++) {
        OK(futimens(file, (struct timespec[]){{1, 0}, {0, UTIME_OMIT}}));
        OK(futimens(file, (struct timespec[]){{0, UTIME_OMIT}, {1, 0}}));
    }
    EQUAL(read(fd, got, (limit + 9) * sizeof *got), (limit + 1) * sizeof *got);
    CHECK(got[limit].watch == -1 && got[limit].mask == IN_Q_OVERFLOW);
}

FILE_TEST(an_instance_can_signal_its_owner) {
    int fd = watching(".", IN_CREATE);
    sigset_t wanted = only(SIGIO);
    block(SIGIO);
    OK(fcntl(fd, F_SETOWN, getpid()));
    OK(fcntl(fd, F_SETFL, O_ASYNC));
    OK(mkdir("d", 0700));
    EQUAL(sigwaitinfo(&wanted, NULL), SIGIO);
}
