/* A bad address in any argument gives EFAULT. The calls are raw, since glibc reads some itself. */
#include "sockets.h"
#include <linux/futex.h>

static long wild[8];

/* Low, without access, not canonical, the kernel's, and wrapping round. */
static void find_wild_addresses(void) {
    long forbidden = (long)OK(mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    long addresses[COUNT(wild)] = {8, forbidden, 0x7ffffffff000, 0x800000000000, 1L << 63,
                                   0xffff800000000000, 0xffffffff81000000, -4};
    memcpy(wild, addresses, sizeof wild);
}

/* Makes the call once for each wild address, which its arguments know as `bad`. */
#define REFUSES(call, ...) ({ \
    if (!wild[0]) find_wild_addresses(); \
    for (int i = 0; i < COUNT(wild); i++) { \
        long bad = wild[i], result = syscall(SYS_##call, __VA_ARGS__); \
        if (result != -1 || errno != EFAULT) \
            FAIL("%s with %#lx returned %ld (errno %s)", #call, bad, result, \
                  strerrorname_np(errno)); \
    } \
})

TEST(wild_paths_give_efault) {
    struct stat status;
    REFUSES(open, bad, O_RDONLY);
    REFUSES(openat, AT_FDCWD, bad, O_RDONLY);
    REFUSES(stat, bad, &status);
    REFUSES(access, bad, F_OK);
    REFUSES(chdir, bad);
    REFUSES(mkdir, bad, 0700);
    REFUSES(unlink, bad);
    REFUSES(rename, "/etc/passwd", bad);
    REFUSES(symlink, bad, "/tmp/link");
    REFUSES(chmod, bad, 0700);
}

FILE_TEST(wild_file_buffers_give_efault) {
    write_file("file", "contents", 0600);
    int fd = OK(open("file", O_RDWR));
    REFUSES(read, fd, bad, 8);
    REFUSES(write, fd, bad, 8);
    REFUSES(pread64, fd, bad, 8, 0);
    REFUSES(readv, fd, bad, 1);
    REFUSES(writev, fd, &(struct iovec){(void *)bad, 8}, 1);
    REFUSES(getdents64, OK(open(".", O_RDONLY)), bad, 1024);
    EQUAL(lseek(fd, 0, SEEK_CUR), 0);
}

TEST(wild_socket_arguments_give_efault) {
    struct pair pair = unix_pair(SOCK_STREAM);
    int epoll = epoll_on(pair.far, EPOLLIN);
    put(pair.near, "unread");
    REFUSES(socketpair, AF_UNIX, SOCK_STREAM, 0, bad);
    REFUSES(bind, pair.near, bad, 16);
    REFUSES(getsockname, pair.near, bad, &(int){16});
    REFUSES(setsockopt, pair.near, SOL_SOCKET, SO_SNDBUF, bad, 4);
    REFUSES(getsockopt, pair.near, SOL_SOCKET, SO_TYPE, bad, &(int){4});
    REFUSES(sendto, pair.near, bad, 8, 0, NULL, 0);
    REFUSES(recvfrom, pair.far, bad, 8, 0, NULL, NULL);
    REFUSES(recvmsg, pair.far, bad, 0);
    REFUSES(sendmsg, pair.near, &(struct msghdr){NULL, 0, NULL, 0, (void *)bad, 16, 0}, 0);
    REFUSES(ioctl, pair.near, SIOCGIFCONF, bad);
    REFUSES(epoll_ctl, epoll, EPOLL_CTL_ADD, pair.near, bad);
    REFUSES(epoll_wait, epoll, bad, 1, 0);
    SAME_TEXT(received(pair.far, 0), "unread");
}

TEST(wild_results_give_efault) {
    REFUSES(read, OK(open("/etc/passwd", O_RDONLY)), bad, 8);
    REFUSES(read, OK(open("/dev/zero", O_RDONLY)), bad, 8);
    REFUSES(stat, "/", bad);
    REFUSES(fstat, STDOUT_FILENO, bad);
    REFUSES(readlink, "/bin", bad, 64);
    REFUSES(getcwd, bad, 64);
    REFUSES(uname, bad);
    REFUSES(getrandom, bad, 8, 0);
    REFUSES(clock_gettime, CLOCK_MONOTONIC, bad);
    REFUSES(gettimeofday, bad, NULL);
    REFUSES(prlimit64, 0, RLIMIT_NOFILE, NULL, bad);
    REFUSES(sched_getaffinity, 0, 1024, bad);
    REFUSES(wait4, CHILD(), bad, 0, NULL);
}

TEST(wild_pointers_to_signal_calls_give_efault) {
    REFUSES(rt_sigaction, SIGUSR1, bad, NULL, 8);
    REFUSES(rt_sigaction, SIGUSR1, NULL, bad, 8);
    REFUSES(rt_sigprocmask, SIG_BLOCK, bad, NULL, 8);
    REFUSES(rt_sigpending, bad, 8);
    REFUSES(rt_sigsuspend, bad, 8);
    REFUSES(rt_sigtimedwait, bad, NULL, NULL, 8);
    REFUSES(sigaltstack, bad, NULL);
    REFUSES(setitimer, ITIMER_REAL, bad, NULL);
}

TEST(wild_pointers_to_waiting_calls_give_efault) {
    int word = 0;
    REFUSES(nanosleep, bad, NULL);
    REFUSES(poll, bad, 1, 0);
    REFUSES(select, 1, bad, NULL, NULL, &(struct timeval){0});
    REFUSES(futex, bad, FUTEX_WAIT_PRIVATE, 1, NULL);
    REFUSES(futex, &word, FUTEX_WAIT, 0, bad);
}

TEST(wild_pointers_to_execve_leave_the_caller_running) {
    char *argv[] = {"false", NULL};
    REFUSES(execve, bad, argv, environ);
    REFUSES(execve, "/bin/false", bad, environ);
    REFUSES(execve, "/bin/false", argv, bad);
    REFUSES(execve, "/bin/false", (long[]){(long)"false", bad, 0}, environ);
}

TEST(a_failed_pipe_call_loses_no_descriptor_or_data) {
    struct pipe pipe = new_pipe(0);
    REFUSES(pipe2, bad, 0);
    EQUAL(dup(pipe.reader), pipe.writer + 1);
    put(pipe.writer, "contents");
    REFUSES(read, pipe.reader, bad, 8);
    close(pipe.writer);
    SAME_TEXT(read_to_end(pipe.reader), "contents");
}

TEST(a_call_does_not_write_to_read_only_memory) {
    char *page = private_pages(1);
    *page = 1;
    OK(mprotect(page, PAGE, PROT_READ));
    FAILS(syscall(SYS_read, OK(open("/etc/passwd", O_RDONLY)), page, 8), EFAULT);
    FAILS(syscall(SYS_uname, page), EFAULT);
    EQUAL(*page, 1);
}

TEST(a_path_may_end_at_the_last_mapped_byte_but_not_run_past_it) {
    char *end = (char *)private_pages(2) + PAGE;
    OK(munmap(end, PAGE));
    OK(access(memcpy(end - 5, "/etc", 5), F_OK));
    FAILS(access(memcpy(end - 4, "/etc", 4), F_OK), EFAULT);
    FAILS(syscall(SYS_fstat, STDOUT_FILENO, end - 8), EFAULT);
}

TEST(a_call_needs_no_stack) {
    long result = SYS_getpid;
    asm volatile("mov %%rsp, %%rbx; xor %%esp, %%esp; syscall; mov %%rbx, %%rsp"
                 : "+a"(result) :: "rbx", "rcx", "r11");
    EQUAL(result, getpid());
}
