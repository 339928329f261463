/* A process without root's default capabilities cannot reach its personality. */
#include "../linux/filters.h"
#include "native.h"
#include <linux/capability.h>
#include <linux/futex.h>
#include <sys/auxv.h>
#include <ucontext.h>

static char *const targets[] = {(char *)COMMON, (char *)PERSONALITY_CODE, (char *)PERSONALITY_CODE - 8, (char *)PERSONALITY_HEAP};
#define EACH_TARGET(target) for (char *const *each = targets, *target; each < targets + COUNT(targets) && (target = *each); each++)

static void check_guarded(void) {
    EACH_TARGET(target) {
        DIES_OF(CHILD(PEEK(target)), SIGSEGV);
        DIES_OF(CHILD(PEEK(target) = 0), SIGSEGV);
    }
}

/* This proves that the targets are there to be reached. */
TEST(root_is_open) {
    EACH_TARGET(target) PEEK(target);
    CHECK(KERNEL(ThreadCpu) >= 0);
}

TEST(another_user_can_neither_read_nor_write_it) {
    become_nobody();
    check_guarded();
}

static void exit_well(int, siginfo_t *info, void *) { _exit(info->si_code != SEGV_MAPERR); }

TEST(what_it_had_just_touched_goes_at_once) {
    handle(SIGSEGV, exit_well, 0);
    PEEK(PERSONALITY_HEAP);
    OK(syscall(SYS_setuid, NOBODY));
    PEEK(PERSONALITY_HEAP);
    FAIL("it is still there");
}

TEST(root_without_one_capability_is_guarded) {
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2];
    OK(syscall(SYS_capget, &header, sets));
    sets[0].effective &= ~(1 << CAP_MKNOD);
    OK(syscall(SYS_capset, &header, sets));
    check_guarded();
}

TEST(the_view_follows_the_effective_user) {
    OK(seteuid(NOBODY));
    check_guarded();
    OK(seteuid(0));
    PEEK(PERSONALITY_HEAP);
}

HELPER(is_guarded) {
    check_guarded();
    return 0;
}

static void *peek(void *address) { return (void *)(long)PEEK(address); }
static void peek_in_handler(int, siginfo_t *, void *) { PEEK(PERSONALITY_HEAP); }

TEST(so_are_its_threads_handlers_and_next_program) {
    become_nobody();
    DIES_OF(CHILD(join_thread(start_thread(peek, (void *)PERSONALITY_HEAP))), SIGSEGV);
    DIES_OF(CHILD(handle(SIGUSR1, peek_in_handler, 0); raise(SIGUSR1)), SIGSEGV);
    DIES_OF(CHILD(keep_interrupting(0); while (interruptions < 3) {} PEEK(PERSONALITY_HEAP)), SIGSEGV);
    EXEC_HELPER(is_guarded);
}

static atomic_int is_filtered;

static void *peek_once_filtered(void *) {
    while (!is_filtered) {}
    nap();
    return peek((void *)PERSONALITY_HEAP);
}

TEST(root_under_a_seccomp_filter_is_guarded_whatever_it_does_next) {
    DIES_OF(CHILD({
        pthread_t thread = start_thread(peek_once_filtered, NULL);
        OK(ADD_FILTER(SECCOMP_FILTER_FLAG_TSYNC, RETURN(SECCOMP_RET_ALLOW)));
        is_filtered = 1;
        join_thread(thread);
    }), SIGSEGV);
    OK(ADD_FILTER(0, RETURN(SECCOMP_RET_ALLOW)));
    DIES_OF(CHILD(OK(setuid(0)); PEEK(PERSONALITY_HEAP)), SIGSEGV);
    DIES_OF(CHILD(handle(SIGUSR1, peek_in_handler, 0); raise(SIGUSR1)), SIGSEGV);
    EXEC_HELPER(is_guarded);
}

static char *native_code;
static void return_to_native_code(int, siginfo_t *, void *context) {
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] = (long)native_code;
}

TEST(it_cannot_run_the_personalitys_code) {
    native_code = borrowed_syscall();
    become_nobody();
    DIES_OF(CHILD(KERNEL(ThreadCpu)), SIGSEGV);
    DIES_OF(CHILD(handle(SIGUSR1, (void *)native_code, 0); raise(SIGUSR1)), SIGSEGV);
    DIES_OF(CHILD(handle(SIGUSR1, return_to_native_code, 0); raise(SIGUSR1)), SIGSEGV);
}

TEST(no_pointer_reaches_it) {
    become_nobody();
    struct pipe pipe = new_pipe(0);
    int file = OK(memfd_create("file", 0)), zeroes = OK(open("/dev/zero", O_RDONLY));
    put(file, "text"), put(pipe.writer, "text");
    EACH_TARGET(target) {
        FAILS(write(pipe.writer, target, 1), EFAULT);
        FAILS(pwrite(file, target, 1, 0), EFAULT);
        FAILS(write(STDOUT_FILENO, target, 1), EFAULT);
        FAILS(writev(file, &(struct iovec){target, 1}, 1), EFAULT);
        FAILS(read(pipe.reader, target, 1), EFAULT);
        FAILS(read(zeroes, target, 1), EFAULT);
        FAILS(pread(file, target, 1, 0), EFAULT);
        FAILS(syscall(SYS_open, target, O_RDONLY), EFAULT);
        FAILS(syscall(SYS_stat, "/", target), EFAULT);
        FAILS(syscall(SYS_getrandom, target, 1, 0), EFAULT);
        FAILS(syscall(SYS_execve, program_path, target, NULL), EFAULT);
        FAILS(syscall(SYS_execve, program_path, (char *[]){target, NULL}, NULL), EFAULT);
        FAILS(syscall(SYS_futex, target, FUTEX_WAIT, 1, NULL), EFAULT);
        FAILS(syscall(SYS_futex, target, FUTEX_WAKE_PRIVATE, 1), EFAULT);
        FAILS(syscall(SYS_futex, &file, FUTEX_WAKE_OP, 1, 1, target, 0), EFAULT);
        FAILS(syscall(SYS_futex, &file, FUTEX_REQUEUE, 1, 1, target), EFAULT);
    }
}

static void do_nothing(int, siginfo_t *, void *) {}

TEST(no_signal_frame_lands_in_it) {
    become_nobody();
    handle(SIGUSR1, do_nothing, SA_ONSTACK);
    OK(sigaltstack(&(stack_t){(void *)PERSONALITY_HEAP, 0, 2 * PAGE}, NULL));
    DIES_OF(CHILD(raise(SIGUSR1)), SIGSEGV);
}

TEST(no_mapping_call_touches_it) {
    become_nobody();
    void *heap = (void *)PERSONALITY_HEAP, *own = private_pages(1);
    CHECK(mmap(heap, PAGE, READ_WRITE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
    CHECK(mremap(own, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, heap) == MAP_FAILED);
    CHECK(mremap(heap, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, own) == MAP_FAILED);
    CHECK(mremap((void *)getauxval(AT_SYSINFO_EHDR), PAGE, 9 * PAGE, MREMAP_MAYMOVE) == MAP_FAILED);
    CHECK(mprotect(heap, PAGE, PROT_NONE) && munmap(heap, PAGE) && madvise(heap, PAGE, MADV_DONTNEED));
    CHECK(!strstr(read_file("/proc/self/maps"), "7f80000"));
}

/* The next page of the image is some other file's. */
TEST(a_mapping_cannot_grow_past_its_file) {
    become_nobody();
    char *page = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, OK(open("/etc/passwd", O_RDONLY)), 0);
    page = (char *)OK(mremap(page, PAGE, 2 * PAGE, MREMAP_MAYMOVE));
    DIES_OF(CHILD(PEEK(page + PAGE)), SIGBUS);
}
