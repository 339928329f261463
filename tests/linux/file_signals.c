/* The signals, leases and directory notification of fcntl(2). */
#include "harness.h"

static siginfo_t next_signal(int signal) {
    siginfo_t info;
    sigset_t wanted = only(signal);
    EQUAL(sigwaitinfo(&wanted, &info), signal);
    return info;
}

TEST(a_chosen_signal_names_the_descriptor_and_the_event) {
    struct pipe pipe = new_pipe(0);
    struct f_owner_ex owner = {F_OWNER_TID, gettid()};
    block(SIGRTMIN);
    EQUAL(fcntl(pipe.reader, F_GETSIG), 0);
    FAILS(fcntl(pipe.reader, F_SETSIG, 65), EINVAL);
    OK(fcntl(pipe.reader, F_SETSIG, SIGRTMIN));
    EQUAL(fcntl(pipe.reader, F_GETSIG), SIGRTMIN);
    OK(fcntl(pipe.reader, F_SETFL, O_ASYNC));
    OK(fcntl(pipe.reader, F_SETOWN_EX, &owner));
    put(pipe.writer, "x");
    siginfo_t info = next_signal(SIGRTMIN);
    CHECK(info.si_code == POLL_IN && info.si_fd == pipe.reader && info.si_band == (POLLIN | POLLRDNORM));
}

FILE_TEST(a_lease_needs_the_file_to_itself) {
    int writer = OK(creat("f", 0644)), fd = OK(open("f", O_RDONLY));
    FAILS(fcntl(fd, F_SETLEASE, F_RDLCK), EAGAIN);
    close(writer);
    OK(fcntl(fd, F_SETLEASE, F_RDLCK));
    EQUAL(fcntl(fd, F_GETLEASE), F_RDLCK);
    int reader = OK(open("f", O_RDONLY | O_NONBLOCK));
    EQUAL(fcntl(reader, F_GETLEASE), F_UNLCK);
    FAILS(fcntl(fd, F_SETLEASE, F_WRLCK), EAGAIN);
    close(reader);
    OK(fcntl(fd, F_SETLEASE, F_WRLCK));
    FAILS(fcntl(new_pipe(0).reader, F_SETLEASE, F_RDLCK), EINVAL);
    become_nobody();
    FAILS(fcntl(fd, F_SETLEASE, F_RDLCK), EACCES);
}

FILE_TEST(an_open_waits_until_the_lease_has_come_down) {
    write_file("f", "old", 0644);
    int fd = OK(open("f", O_RDONLY));
    block(SIGIO);
    OK(fcntl(fd, F_SETLEASE, F_WRLCK));
    pid_t reader = CHILD(close(fd); read_file("f"));
    next_signal(SIGIO);
    EQUAL(fcntl(fd, F_GETLEASE), F_RDLCK);
    OK(fcntl(fd, F_SETLEASE, F_RDLCK));
    SUCCEEDS(reader);

    FAILS(open("f", O_WRONLY | O_NONBLOCK), EAGAIN);
    next_signal(SIGIO);
    EQUAL(fcntl(fd, F_GETLEASE), F_UNLCK);
    pid_t writer = CHILD(close(fd); OK(truncate("f", 0)));
    nap();
    EQUAL(fstat_of(fd).st_size, 3);
    close(fd);
    SUCCEEDS(writer);
}

FILE_TEST(a_folder_signals_its_changes_once_or_until_told_to_stop) {
    int fd = OK(open(".", O_RDONLY));
    sigset_t wanted = only(SIGRTMIN);
    block(SIGRTMIN);
    OK(fcntl(fd, F_SETSIG, SIGRTMIN));
    OK(fcntl(fd, F_NOTIFY, DN_CREATE));
    OK(mkdir("a", 0700));
    OK(mkdir("b", 0700));
    siginfo_t info = next_signal(SIGRTMIN);
    CHECK(info.si_code == POLL_MSG && info.si_fd == fd);
    OK(fcntl(fd, F_NOTIFY, DN_DELETE | DN_MULTISHOT));
    OK(rmdir("a"));
    OK(rename("b", "c"));
    OK(fcntl(fd, F_NOTIFY, 0));
    OK(rmdir("c"));
    next_signal(SIGRTMIN);
    next_signal(SIGRTMIN);
    FAILS(sigtimedwait(&wanted, NULL, &(struct timespec){0, MILLISECOND}), EAGAIN);
    FAILS(fcntl(new_pipe(0).reader, F_NOTIFY, DN_CREATE), ENOTDIR);
}
