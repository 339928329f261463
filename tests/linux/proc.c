/* proc(5). */
#include "proc.h"
#include <elf.h>
#include <mntent.h>
#include <sys/auxv.h>
#include <sys/prctl.h>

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
    EQUAL(stat_of("/proc/self/fd/3").st_mode, S_IFLNK | 0500);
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

/* They are numbered from 1, as in the manual. */
static long stat_field(const char *path, int number) {
    char *at = strrchr(read_file(path), ')');
    for (int i = 2; i < number; i++) at = strchr(at + 1, ' ');
    return atol(at);
}

static void spin_for(long time) {
    for (long end = nanoseconds(CLOCK_THREAD_CPUTIME_ID) + time; nanoseconds(CLOCK_THREAD_CPUTIME_ID) < end;) {}
}

TEST(stat_has_exactly_its_fields_with_times_faults_and_addresses) {
    int fields = 1;
    for (char *c = read_file("/proc/self/stat"); *c; c++) fields += *c == ' ';
    EQUAL(fields, 52);
    spin_for(30 * MILLISECOND);
    const char *own = "/proc/self/stat";
    CHECK(stat_field(own, 10) > 0 && stat_field(own, 14) + stat_field(own, 15) >= 1 && stat_field(own, 24) > 0);
    CHECK(stat_field(own, 26) <= (long)spin_for && (long)spin_for < stat_field(own, 27));
    CHECK(stat_field(own, 47) <= (long)sbrk(0) && stat_field(own, 28) > (long)&fields);
}

TEST(the_machine_s_times_and_counts_move_on) {
    long times[4], before = atol(strstr(read_file("/proc/stat"), "\nprocesses ") + 11);
    SUCCEEDS(CHILD(spin_for(20 * MILLISECOND)));
    char *text = read_file("/proc/stat");
    EQUAL(sscanf(text, "cpu %ld %ld %ld %ld", times, times + 1, times + 2, times + 3), 4);
    CHECK(times[0] + times[2] > 0 && atol(strstr(text, "\nprocesses ") + 11) > before);
    CHECK(atol(strstr(text, "\nctxt ") + 6) > 0 && atol(strstr(text, "\nprocs_running ") + 15) > 0);
    CHECK(labs(atol(strstr(text, "\nbtime ") + 7) + atol(read_file("/proc/uptime")) - time(NULL)) < 30);
}

TEST(loadavg_counts_running_threads_and_names_the_last_process) {
    double loads[3];
    int running, all, last;
    pid_t child = CHILD();
    EQUAL(sscanf(read_file("/proc/loadavg"), "%lf %lf %lf %d/%d %d", loads, loads + 1, loads + 2, &running, &all, &last), 6);
    CHECK(running >= 1 && all >= running && last == child);
}

HELPER(set_title) {
    char *start = program_invocation_name, *title = "a title that is longer than all of the arguments were";
    title = format("%s%*s", title, (int)strlen(start), "!");
    strcpy(start, title);
    SAME_TEXT(read_file("/proc/self/cmdline"), title);
    return 0;
}

TEST(cmdline_shows_a_title_that_runs_into_the_environment) {
    OK(execve(program_path, HELPER_ARGV(set_title), (char *[]){format("ROOM=%200s", ""), NULL}));
}

HELPER(check_no_environment) { return environ[0] || *read_file("/proc/self/environ"); }

TEST(a_null_environment_is_an_empty_one) {
    OK(syscall(SYS_execve, program_path, HELPER_ARGV(check_no_environment), NULL));
}

TEST(auxv_is_what_the_program_was_given) {
    Elf64_auxv_t *entry = (void *)read_file("/proc/self/auxv");
    int matches = 0;
    for (; entry->a_type != AT_NULL; entry++)
        if (entry->a_type == AT_ENTRY || entry->a_type == AT_PHDR || entry->a_type == AT_SYSINFO_EHDR)
            matches += entry->a_un.a_val == getauxval(entry->a_type);
    EQUAL(matches, 3);
}

TEST(comm_renames_a_thread_of_the_writer_s_own_process) {
    pthread_t thread = start_thread(sleep_for_ever, NULL);
    char name[16];
    EQUAL(pthread_setname_np(thread, "worker"), 0);
    EQUAL(pthread_getname_np(thread, name, sizeof name), 0);
    SAME_TEXT(name, "worker");
    put(OK(open("/proc/thread-self/comm", O_WRONLY)), "a name that is too long");
    OK(prctl(PR_GET_NAME, name));
    SAME_TEXT(name, "a name that is ");
    FAILS(write(OK(open(format("/proc/%d/comm", getppid()), O_WRONLY)), "x", 1), EINVAL);
}

TEST(limits_shows_what_setrlimit_set) {
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){100, 200}));
    CHECK(strstr(read_file("/proc/self/limits"), format("\n%-26s%-21d%-21d%-10s\n", "Max open files", 100, 200, "files")));
}

TEST(fdinfo_gives_the_position_and_the_flags) {
    int fd = OK(open("/etc/passwd", O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    OK(lseek(fd, 5, SEEK_SET));
    char *info = read_file(format("/proc/self/fdinfo/%d", fd));
    CHECK(field_in(info, "pos") == 5 && field_in(info, "ino") == (long)fstat_of(fd).st_ino);
    CHECK(strstr(info, "flags:\t02104000\n"));
}

TEST(processes_share_their_namespaces) {
    struct stat own, parents;
    OK(stat("/proc/self/ns/pid", &own));
    OK(stat(format("/proc/%d/ns/pid", getppid()), &parents));
    EQUAL(own.st_ino, parents.st_ino);
    SAME_TEXT(link_target("/proc/self/ns/pid"), format("pid:[%lu]", own.st_ino));
}

TEST(settings_state_the_limits_that_are_in_force) {
    long most_files = atol(read_file("/proc/sys/fs/nr_open"));
    FAILS(setrlimit(RLIMIT_NOFILE, &(struct rlimit){most_files + 1, most_files + 1}), EPERM);
    EQUAL(atol(read_file("/proc/sys/kernel/ngroups_max")), NGROUPS_MAX);
    SAME_TEXT(read_file("/proc/sys/kernel/random/boot_id"), read_file("/proc/sys/kernel/random/boot_id"));
    char *uuid = read_file("/proc/sys/kernel/random/uuid");
    CHECK(strlen(uuid) == 37 && uuid[14] == '4' && strcmp(uuid, read_file("/proc/sys/kernel/random/uuid")));
}

TEST(filesystems_lists_the_type_of_proc) { CHECK(strstr(read_file("/proc/filesystems"), "nodev\tproc\n")); }

TEST(io_counts_what_a_process_and_its_reaped_children_moved) {
    int null = OK(open("/dev/null", O_WRONLY));
    char *before = read_file("/proc/self/io");
    put(null, "abc");
    SUCCEEDS(CHILD(put(null, "de")));
    char *after = read_file("/proc/self/io");
    EQUAL(field_in(after, "wchar") - field_in(before, "wchar"), 5);
    EQUAL(field_in(after, "syscw") - field_in(before, "syscw"), 2);
    EQUAL(field_in(after, "rchar") - field_in(before, "rchar"), strlen(before));
}
