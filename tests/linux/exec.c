/* execve(2): what a new program is given, what it keeps, and what is refused. */
#include "harness.h"
#include <elf.h>
#include <spawn.h>

HELPER(check_strings) {
    SAME_TEXT(argv[0], "");
    SAME_TEXT(argv[1], "two words");
    CHECK(!argv[2]);
    SAME_TEXT(environ[0], "A=1");
    SAME_TEXT(environ[1], "no equals sign");
    return environ[2] != NULL;
}

TEST(arguments_and_environment_arrive_unchanged) {
    char *environment[] = {"A=1", "no equals sign", NULL};
    OK(execve(program_path, HELPER_ARGV(check_strings, "", "two words"), environment));
}

HELPER(environment_is_empty) { return environ[0] != NULL; }

TEST(null_argv_and_envp_mean_empty_lists) {
    SUCCEEDS(CHILD(OK(syscall(SYS_execve, program_path, HELPER_ARGV(environment_is_empty), NULL))));
    EXITS(CHILD(OK(syscall(SYS_execve, program_path, NULL, NULL))), 77);
}

HELPER(check_length) { return strlen(argv[0]) != 32 * PAGE - 1; }

TEST(an_argument_holds_at_most_32_pages) {
    char *argument = memset(private_pages(33), 'x', 32 * PAGE);
    FAILS(execv(program_path, HELPER_ARGV(check_length, argument)), E2BIG);
    EXEC_HELPER(check_length, argument + 1);
}

HELPER(check_descriptors) {
    EQUAL(fcntl(10, F_GETFD), 0);
    FAILS(fcntl(11, F_GETFD), EBADF);
    return 0;
}

TEST(only_close_on_exec_descriptors_close) {
    OK(dup2(STDOUT_FILENO, 10));
    OK(dup3(STDOUT_FILENO, 11, O_CLOEXEC));
    FAILS(execv("/missing", HELPER_ARGV(check_descriptors)), ENOENT);
    EQUAL(fcntl(11, F_GETFD), FD_CLOEXEC);
    EXEC_HELPER(check_descriptors);
}

HELPER(check_signals) {
    sigset_t pending;
    stack_t stack;
    CHECK(signal(SIGUSR1, SIG_DFL) == SIG_DFL);
    CHECK(signal(SIGUSR2, SIG_DFL) == SIG_IGN);
    OK(sigpending(&pending));
    CHECK(is_blocked(SIGTERM) && sigismember(&pending, SIGTERM));
    OK(sigaltstack(NULL, &stack));
    EQUAL(stack.ss_flags, SS_DISABLE);
    return 0;
}

TEST(handlers_reset_while_ignored_blocked_and_pending_signals_stay) {
    signal(SIGUSR1, _exit);
    signal(SIGUSR2, SIG_IGN);
    block(SIGTERM);
    raise(SIGTERM);
    OK(sigaltstack(&(stack_t){.ss_sp = private_pages(16), .ss_size = 16 * PAGE}, NULL));
    EXEC_HELPER(check_signals);
}

HELPER(check_pid) {
    SAME_TEXT(format("%d %d", getpid(), gettid()), argv[0]);
    return 42;
}

static _Noreturn void *spin(void *) { for (;;); }
static _Noreturn void *sleep_for_ever(void *) { for (;;) pause(); }

static void *exec_check_pid(void *) {
    EXEC_HELPER(check_pid, format("%d %d", getpid(), getpid()));
    return NULL;
}

TEST(exec_from_a_thread_ends_the_others_and_takes_the_pid) {
    EXITS(CHILD({
        start_thread(spin, NULL);
        start_thread(sleep_for_ever, NULL);
        join_thread(start_thread(exec_check_pid, NULL));
    }), 42);
}

HELPER(succeed) { return 0; }

TEST(posix_spawn_starts_a_program_or_reports_why_not) {
    pid_t child;
    EQUAL(posix_spawn(&child, "/missing", NULL, NULL, HELPER_ARGV(succeed), environ), ENOENT);
    EQUAL(posix_spawn(&child, program_path, NULL, NULL, HELPER_ARGV(succeed), environ), 0);
    SUCCEEDS(child);
}

TEST(fexecve_runs_an_open_file) {
    OK(fexecve(OK(open(program_path, O_RDONLY | O_CLOEXEC)), HELPER_ARGV(succeed), environ));
}

static char *output_of(char *path) {
    struct pipe output = new_pipe(O_CLOEXEC);
    pid_t child = CHILD(dup2(output.writer, STDOUT_FILENO); OK(execl(path, "lost", "last", NULL)));
    close(output.writer);
    char *text = read_to_end(output.reader);
    SUCCEEDS(child);
    return text;
}

static int try_exec(char *path) { return execl(path, path, NULL); }

FILE_TEST(a_script_gets_the_rest_of_its_first_line_as_one_argument) {
    write_file("script", "#! /bin/echo  one  two \t\nignored\n", 0755);
    SAME_TEXT(output_of("./script"), "one  two ./script last\n");
}

TEST(a_script_may_interpret_a_script_but_not_itself) {
    enter_scratch_folder("/tmp");
    write_file("inner", "#!/bin/echo", 0755);
    write_file("outer", "#!./inner flag\n", 0755);
    SAME_TEXT(output_of("./outer"), "./inner flag ./outer last\n");
    write_file("loop", "#!./loop\n", 0755);
    FAILS(try_exec("./loop"), ELOOP);
}

TEST(what_cannot_run_is_refused_with_its_reason) {
    enter_scratch_folder("/tmp");
    write_file("plain", "#!/bin/sh\n", 0644);
    write_file("empty", "", 0755);
    write_file("text", "echo hello\n", 0755);
    write_file("bare", "#!\n", 0755);
    write_file("orphan", "#!/missing\n", 0755);
    FAILS(try_exec("./plain"), EACCES);
    FAILS(try_exec("/etc"), EACCES);
    FAILS(try_exec("/dev/null"), EACCES);
    FAILS(try_exec("./plain/x"), ENOTDIR);
    FAILS(try_exec("./empty"), ENOEXEC);
    FAILS(try_exec("./text"), ENOEXEC);
    FAILS(try_exec("./bare"), ENOEXEC);
    FAILS(try_exec("./orphan"), ENOENT);
}

/* The smallest useful executable: it exits with 42. */
static struct tiny {
    Elf64_Ehdr header;
    Elf64_Phdr load, interpreter;
    char path[16];
    unsigned char code[16];
} const tiny = {
    .header = {.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
               .e_type = ET_EXEC, .e_machine = EM_X86_64, .e_version = EV_CURRENT,
               .e_entry = 0x400000 + __builtin_offsetof(struct tiny, code),
               .e_phoff = sizeof(Elf64_Ehdr), .e_ehsize = sizeof(Elf64_Ehdr),
               .e_phentsize = sizeof(Elf64_Phdr), .e_phnum = 2},
    .load = {.p_type = PT_LOAD, .p_flags = PF_R | PF_X, .p_vaddr = 0x400000,
             .p_filesz = sizeof(struct tiny), .p_memsz = sizeof(struct tiny), .p_align = PAGE},
    .interpreter = {.p_type = PT_NULL, .p_offset = __builtin_offsetof(struct tiny, path),
                    .p_filesz = 16},
    .path = "/missing",
    /* mov $SYS_exit_group, %eax; mov $42, %edi; syscall */
    .code = {0xb8, SYS_exit_group, 0, 0, 0, 0xbf, 42, 0, 0, 0, 0x0f, 0x05},
};

static int exec_bytes(const void *bytes, size_t size) {
    enter_scratch_folder("/tmp");
    int fd = OK(creat("tiny", 0755));
    EQUAL(write(fd, bytes, size), size);
    OK(close(fd));
    return try_exec("./tiny");
}

#define EXEC_TINY_WITH(...) ({ struct tiny elf = tiny; __VA_ARGS__; exec_bytes(&elf, sizeof elf); })

TEST(an_elf_file_without_sections_or_libc_runs) { EXITS(CHILD(OK(EXEC_TINY_WITH())), 42); }

TEST(a_malformed_elf_header_gives_enoexec) {
    FAILS(exec_bytes(&tiny, 20), ENOEXEC);
    FAILS(EXEC_TINY_WITH(elf.header.e_ident[1] = 'X'), ENOEXEC);
    FAILS(EXEC_TINY_WITH(elf.header.e_type = ET_REL), ENOEXEC);
    FAILS(EXEC_TINY_WITH(elf.header.e_machine = 0x7777), ENOEXEC);
    FAILS(EXEC_TINY_WITH(elf.header.e_phentsize = 1), ENOEXEC);
    FAILS(EXEC_TINY_WITH(elf.header.e_phnum = 0), ENOEXEC);
    FAILS(EXEC_TINY_WITH(elf.header.e_phnum = 0xffff), ENOEXEC);
    FAILS(EXEC_TINY_WITH(elf.header.e_phoff = -8), ENOEXEC);
}

TEST(a_bad_elf_interpreter_is_refused) {
    FAILS(EXEC_TINY_WITH(elf.interpreter.p_type = PT_INTERP), ENOENT);
    FAILS(EXEC_TINY_WITH(elf.interpreter.p_type = PT_INTERP; elf.path[15] = 'x'), ENOEXEC);
    FAILS(EXEC_TINY_WITH(elf.interpreter.p_type = PT_INTERP; elf.interpreter.p_filesz = -1),
          ENOEXEC);
}

/* Linux finds these after the old program is gone, and so kills. An error would do as well. */
#define NEVER_RUNS(...) ({ \
    int status = wait_status(CHILD(EXEC_TINY_WITH(__VA_ARGS__))); \
    CHECK(status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV)); \
})

TEST(an_impossible_segment_or_entry_point_harms_only_the_caller) {
    NEVER_RUNS(elf.load.p_vaddr = 0xffff800000000000);
    NEVER_RUNS(elf.load.p_vaddr = -PAGE);
    NEVER_RUNS(elf.load.p_memsz = -1);
    NEVER_RUNS(elf.load.p_memsz = 1);
    NEVER_RUNS(elf.load.p_offset = -PAGE);
    NEVER_RUNS(elf.header.e_entry = 0);
    NEVER_RUNS(elf.header.e_entry = 0x800000000000);
    NEVER_RUNS(elf.header.e_entry = 0xffffffff81000000);
}
