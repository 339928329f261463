/* proc(5). */
#include "harness.h"
#include <mntent.h>

/* The number after "name:" at the start of a line. */
static long field(const char *path, const char *name) {
    char *line = strstr(format("\n%s", read_file(path)), format("\n%s:", name));
    if (!line) FAIL("%s has no %s", path, name);
    return atol(line + strlen(name) + 2);
}

TEST(self_links_to_the_process_its_program_and_its_folder) {
    OK(chdir("/usr/lib"));
    SAME_TEXT(link_target("/proc/self"), format("%d", getpid()));
    SAME_TEXT(link_target("/proc/self/exe"), program_path);
    SAME_TEXT(link_target("/proc/self/cwd"), "/usr/lib");
    EQUAL(fstat_of(OK(open("/proc/self/exe", O_RDONLY))).st_ino, stat_of(program_path).st_ino);
}

TEST(a_process_is_listed_until_it_is_reaped) {
    pid_t child = CHILD(pause());
    CHECK(strstr(format(" %s ", listing("/proc")), format(" %d ", child)));
    OK(kill(child, SIGKILL));
    OK(waitid(P_PID, child, &(siginfo_t){0}, WEXITED | WNOWAIT));
    CHECK(strstr(read_file(format("/proc/%d/stat", child)), ") Z "));
    DIES_OF(child, SIGKILL);
    FAILS(access(format("/proc/%d", child), F_OK), ENOENT);
}

TEST(fd_lists_and_names_descriptors) {
    EQUAL(open("/etc/passwd", O_RDONLY), 3);
    struct pipe pipe = new_pipe(0);
    SAME_TEXT(listing("/proc/self/fd"), "0 1 2 3 4 5 6");
    SAME_TEXT(link_target("/proc/self/fd/3"), "/etc/passwd");
    SAME_TEXT(link_target("/proc/self/fd/4"), format("pipe:[%lu]", fstat_of(pipe.reader).st_ino));
}

TEST(fd_reopens_a_deleted_file) {
    enter_scratch_folder("/tmp");
    write_file("file", "abc", 0600);
    char *link = format("/proc/self/fd/%d", OK(open("file", O_WRONLY)));
    OK(unlink("file"));
    SAME_TEXT(link_target(link), format("%s/file (deleted)", getcwd(NULL, 0)));
    SAME_TEXT(read_file(link), "abc");
}

TEST(maps_shows_ranges_with_their_access_and_source) {
    char *pages = private_pages(3);
    OK(mprotect(pages + PAGE, PAGE, PROT_READ | PROT_EXEC));
    char *maps = read_file("/proc/self/maps");
    CHECK(strstr(maps, format("%08lx-%08lx r-xp ", (long)pages + PAGE, (long)pages + 2 * PAGE)));
    CHECK(strstr(maps, format(" %s\n", program_path)));
    CHECK(strstr(maps, " [stack]\n") && strstr(maps, " [vdso]\n"));
}

TEST(pthreads_finds_the_main_stack_in_maps) {
    pthread_attr_t attributes;
    void *base;
    size_t size;
    EQUAL(pthread_getattr_np(pthread_self(), &attributes), 0);
    pthread_attr_getstack(&attributes, &base, &size);
    CHECK((void *)&size > base && (void *)&size < base + size);
}

HELPER(check_cmdline) {
    static const char rest[] = "--helper\0check_cmdline\0\0a b";
    char *cmdline = read_file("/proc/self/cmdline");
    SAME_TEXT(cmdline, program_path);
    return memcmp(cmdline + strlen(cmdline) + 1, rest, sizeof rest) != 0;
}

TEST(cmdline_separates_arguments_with_nul) { EXEC_HELPER(check_cmdline, "", "a b"); }

TEST(stat_has_52_fields_and_starts_with_the_identity) {
    OK(setsid());
    char *line = read_file("/proc/self/stat");
    char *start = format("%d (proc) R %d %d %d ", getpid(), getppid(), getpid(), getpid());
    SAME_TEXT(strndup(line, strlen(start)), start);
    int fields = 1;
    for (char *c = line; *c; c++) fields += *c == ' ';
    CHECK(fields >= 52);
}

static _Noreturn void *sleep_for_ever(void *) { for (;;) pause(); }

TEST(status_gives_identity_and_thread_count) {
    start_thread(sleep_for_ever, NULL);
    CHECK(strstr(read_file("/proc/self/status"), "Name:\tproc\n"));
    CHECK(strstr(read_file("/proc/self/status"), "\nUid:\t0\t0\t0\t0\n"));
    EQUAL(field("/proc/self/status", "Pid"), getpid());
    EQUAL(field("/proc/self/status", "PPid"), getppid());
    EQUAL(field("/proc/self/status", "Threads"), 2);
}

TEST(cpuinfo_has_every_cpu_that_the_process_may_use) {
    cpu_set_t cpus;
    char *info = read_file("/proc/cpuinfo");
    OK(sched_getaffinity(0, sizeof cpus, &cpus));
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        CHECK(!CPU_ISSET(cpu, &cpus) || strstr(info, format("processor\t: %d\n", cpu)));
    CHECK(strstr(info, " sse2"));
}

TEST(meminfo_has_no_more_free_than_in_total) {
    long total = field("/proc/meminfo", "MemTotal"), unused = field("/proc/meminfo", "MemFree");
    CHECK(unused > 0 && unused <= total && field("/proc/meminfo", "MemAvailable") <= total);
}

TEST(mounts_lists_the_root_and_proc) {
    bool has_root = false, has_proc = false;
    FILE *mounts = setmntent("/proc/mounts", "r");
    CHECK(mounts);
    for (struct mntent *mount; (mount = getmntent(mounts));) {
        has_root |= !strcmp(mount->mnt_dir, "/");
        has_proc |= !strcmp(mount->mnt_dir, "/proc") && !strcmp(mount->mnt_type, "proc");
    }
    CHECK(has_root && has_proc);
}
