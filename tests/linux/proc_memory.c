/* What proc(5) says of a process's memory, and of the machine's. */
#include "proc.h"
#include <sys/sysinfo.h>

static char *touched(char *pages, long count) {
    for (long i = 0; i < count; i++) PEEK(pages + i * PAGE) = 1;
    return pages;
}

static char *name_of(void *start) { return strpbrk(strtok(smaps_of(start), "\n"), "/["); }

FILE_TEST(a_mapping_s_name_follows_its_file) {
    write_file("old", "abc", 0600);
    int fd = OK(open("old", O_RDONLY));
    char *folder = getcwd(NULL, 0), *page = OK(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, fd, 0));
    OK(close(fd));
    SAME_TEXT(name_of(page), format("%s/old", folder));
    OK(rename("old", "new"));
    SAME_TEXT(name_of(page), format("%s/new", folder));
    page = OK(mremap(page, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, private_pages(1)));
    OK(unlink("new"));
    SUCCEEDS(CHILD(SAME_TEXT(name_of(page), format("%s/new (deleted)", folder))));
    SAME_TEXT(name_of(shared_pages(1)), "/dev/zero (deleted)");
}

TEST(a_mapping_holds_its_file_until_its_last_page_is_unmapped) {
    int fd = OK(memfd_create("held", MFD_ALLOW_SEALING));
    OK(ftruncate(fd, 3 * PAGE));
    char *pages = OK(mmap(NULL, 3 * PAGE, READ_WRITE, MAP_SHARED, fd, 0));
    OK(munmap(pages + PAGE, PAGE));
    OK(munmap(pages, PAGE));
    FAILS(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE), EBUSY);
    OK(mmap(pages + 2 * PAGE, PAGE, PROT_NONE, ANONYMOUS | MAP_FIXED, -1, 0));
    OK(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE));
}

TEST(smaps_tells_private_pages_from_those_that_a_child_shares) {
    char *pages = touched(fenced_pages(8), 1);
    touched(pages + 4 * PAGE, 1);
    PEEK(pages + 7 * PAGE);
    char *lines = smaps_of(pages);
    EQUAL(field_in(lines, "Size"), 32);
    CHECK(field_in(lines, "Rss") == 8 && field_in(lines, "Anonymous") == 8 && field_in(lines, "Pss") == 8);
    pid_t child = CHILD(pause());
    touched(pages, 1);
    lines = smaps_of(pages);
    CHECK(field_in(lines, "Private_Dirty") == 4 && field_in(lines, "Shared_Dirty") == 4);
    EQUAL(field_in(lines, "Pss"), 6);
    OK(kill(child, SIGKILL));
}

TEST(the_sizes_in_status_statm_and_the_rollup_follow_what_is_used) {
    char *before = read_file("/proc/self/status"), *pages = touched(private_pages(2048), 2048);
    touched(shared_pages(1024), 1024);
    char *after = read_file("/proc/self/status");
    CHECK(field_in(after, "VmSize") >= field_in(before, "VmSize") + 12288);
    CHECK(field_in(after, "VmData") >= field_in(before, "VmData") + 8192);
    CHECK(field_in(after, "RssAnon") > 6000 && field_in(after, "RssShmem") > 3000 && field_in(after, "VmExe") > 0);
    CHECK(field("/proc/self/smaps_rollup", "Rss") >= 12288);
    long size, resident, shared;
    EQUAL(sscanf(read_file("/proc/self/statm"), "%ld %ld %ld", &size, &resident, &shared), 3);
    CHECK(size > resident && resident > 2500 && shared > 700 && shared < resident);

    OK(munmap(pages, 2048 * PAGE));
    char *last = read_file("/proc/self/status");
    CHECK(field_in(last, "VmHWM") > field_in(last, "VmRSS") + 6000);
    CHECK(field_in(last, "VmPeak") > field_in(last, "VmSize") + 6000);
}

TEST(the_size_of_a_process_is_the_sum_of_its_mappings) {
    long sum = 0, start, end;
    free(malloc(100000)); /* So that the heap need not grow between the two readings. */
    char *maps = read_file("/proc/self/maps"), *status = read_file("/proc/self/status");
    for (char *line = strtok(maps, "\n"); line; line = strtok(NULL, "\n"))
        if (sscanf(line, "%lx-%lx", &start, &end) == 2 && start > 0) sum += end - start;
    CHECK(labs(field_in(status, "VmSize") * 1024 - sum) <= MEBIBYTE / 4);
}

TEST(meminfo_agrees_with_sysinfo_and_counts_shared_memory) {
    struct sysinfo info;
    OK(sysinfo(&info));
    EQUAL(field("/proc/meminfo", "MemTotal"), info.totalram * info.mem_unit / 1024);
    touched(shared_pages(2048), 2048);
    CHECK(field("/proc/meminfo", "Shmem") > 4096 && field("/proc/meminfo", "Cached") > 4096);
    CHECK(strstr(read_file("/proc/vmstat"), "\npgfault "));
}

TEST(oom_score_adj_raises_the_score_and_is_inherited) {
    long score = atol(read_file("/proc/self/oom_score"));
    int fd = OK(open("/proc/self/oom_score_adj", O_WRONLY));
    put(fd, "1000\n");
    SUCCEEDS(CHILD(SAME_TEXT(read_file("/proc/self/oom_score_adj"), "1000\n")));
    CHECK(atol(read_file("/proc/self/oom_score")) > score);
    FAILS(write(fd, "1001", 4), EINVAL);
    FAILS(write(fd, "many", 4), EINVAL);
}

TEST(the_peak_that_a_parent_is_told_includes_what_was_unmapped) {
    struct rusage usage;
    OK(wait4(CHILD(OK(munmap(touched(private_pages(2048), 2048), 2048 * PAGE))), NULL, 0, &usage));
    CHECK(usage.ru_maxrss > 6000);
}

TEST(a_long_list_of_mappings_is_whole_and_can_be_read_from_anywhere) {
    char *pages = fenced_pages(400), piece[100];
    for (int i = 1; i < 400; i += 2) OK(mprotect(pages + i * PAGE, PAGE, PROT_READ));
    char *maps = read_file("/proc/self/maps"), *line = maps;
    for (int i = 0; i < 400; i++) CHECK(line = strstr(line, format("\n%lx-", (long)pages + i * PAGE)));
    int fd = OK(open("/proc/self/maps", O_RDONLY));
    for (char *at = line; at > line - 9000; at -= 4000) {
        long count = OK(pread(fd, piece, 12, at - maps));
        CHECK(count > 0 && !memcmp(piece, at, count));
    }
}

TEST(the_opener_s_rights_decide_who_sees_a_process_s_memory) {
    const char *names[] = {"environ", "auxv", "maps", "smaps", "smaps_rollup"};
    for (int i = 0; i < COUNT(names); i++) {
        char *path = format("/proc/%d/%s", getpid(), names[i]);
        int fd = OK(open(path, O_RDONLY));
        SUCCEEDS(CHILD(become_nobody(); FAILS(open(path, O_RDONLY), EACCES); CHECK(*read_to_end(fd))));
    }
}

HELPER(find_nothing_to_read) { return read(0, (char[1]){0}, 1) > 0; }

TEST(a_file_opened_before_execve_shows_nothing_of_the_next_program) {
    const char *paths[] = {"/proc/self/environ", "/proc/self/maps"};
    for (int i = 0; i < COUNT(paths); i++)
        SUCCEEDS(CHILD(OK(dup2(OK(open(paths[i], O_RDONLY)), 0)); EXEC_HELPER(find_nothing_to_read)));
}
