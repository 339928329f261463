/* path_resolution(7), folders, links and rename(2). */
#include "harness.h"

FILE_TEST(a_bad_path_gives_its_reason) {
    char *letters = memset(calloc(1, PATH_MAX + 1), 'a', PATH_MAX);
    write_file("file", "", 0600);
    FAILS(open("", O_RDONLY), ENOENT);
    FAILS(open("missing/../file", O_RDONLY), ENOENT);
    FAILS(open("file/", O_RDONLY), ENOTDIR);
    FAILS(open("file/..", O_RDONLY), ENOTDIR);
    FAILS(open("file", O_DIRECTORY), ENOTDIR);
    FAILS(open(".", O_WRONLY), EISDIR);
    FAILS(open("new/", O_WRONLY | O_CREAT, 0600), EISDIR);
    FAILS(open(letters, O_RDONLY), ENAMETOOLONG);
    FAILS(creat(letters + PATH_MAX - NAME_MAX - 1, 0600), ENAMETOOLONG);
    OK(creat(letters + PATH_MAX - NAME_MAX, 0600));
}

TEST(dot_dot_crosses_mounts_and_stops_at_the_root) {
    struct stat root = stat_of("/"), found = stat_of("/../tmp/..//dev/./../proc/../..");
    CHECK(found.st_ino == root.st_ino && found.st_dev == root.st_dev);
}

FILE_TEST(only_an_empty_folder_can_be_removed) {
    OK(mkdir("folder/", 0750));
    EQUAL(stat_of("folder").st_mode, S_IFDIR | 0750);
    FAILS(mkdir("folder", 0700), EEXIST);
    write_file("folder/file", "", 0600);
    FAILS(rmdir("folder"), ENOTEMPTY);
    FAILS(rmdir("folder/."), EINVAL);
    FAILS(rmdir("folder/file"), ENOTDIR);
    FAILS(unlink("folder"), EISDIR);
    OK(unlink("folder/file"));
    OK(rmdir("folder"));
    SAME_TEXT(listing("."), "");
}

FILE_TEST(the_working_folder_follows_renames_and_removal) {
    char *top = getcwd(NULL, 0), small[2];
    OK(mkdir("old", 0700));
    OK(chdir("old"));
    OK(rename("../old", "../new"));
    SAME_TEXT(getcwd(NULL, 0), format("%s/new", top));
    FAILS(syscall(SYS_getcwd, small, sizeof small), ERANGE);
    OK(rmdir("../new"));
    FAILS(creat("file", 0600), ENOENT);
}

FILE_TEST(hard_links_share_one_file) {
    write_file("first", "abc", 0600);
    OK(link("first", "second"));
    EQUAL(stat_of("second").st_ino, stat_of("first").st_ino);
    EQUAL(stat_of("first").st_nlink, 2);
    FAILS(link("first", "second"), EEXIST);
    FAILS(link(".", "folder"), EPERM);
    OK(rename("first", "second"));
    write_file("first", "changed", 0600);
    OK(unlink("first"));
    SAME_TEXT(read_file("second"), "changed");
    EQUAL(stat_of("second").st_nlink, 1);
}

FILE_TEST(a_symbolic_link_resolves_from_its_own_folder) {
    char cut[3];
    OK(mkdir("outer", 0700));
    OK(mkdir("outer/inner", 0700));
    write_file("outer/file", "abc", 0600);
    OK(symlink("../file", "outer/inner/link"));
    OK(symlink("outer/inner", "short"));
    SAME_TEXT(read_file("short/link"), "abc");
    SAME_TEXT(read_file("short/../file"), "abc");
    CHECK(S_ISLNK(stat_of("short").st_mode) && S_ISDIR(stat_of("short/").st_mode));
    EQUAL(stat_of("short").st_size, strlen("outer/inner"));
    EQUAL(readlink("short", cut, 3), 3);
    FAILS(readlink("outer", cut, 3), EINVAL);
    FAILS(open("short", O_NOFOLLOW), ELOOP);
}

FILE_TEST(creating_through_a_dangling_link_makes_its_target) {
    OK(symlink("target", "link"));
    FAILS(open("link", O_WRONLY | O_CREAT | O_EXCL, 0600), EEXIST);
    write_file("link", "abc", 0600);
    OK(unlink("link"));
    SAME_TEXT(read_file("target"), "abc");
}

FILE_TEST(a_path_may_follow_many_links_but_not_more_than_40) {
    write_file("0", "abc", 0600);
    for (int i = 1; i <= 41; i++) OK(symlink(format("%d", i - 1), format("%d", i)));
    SAME_TEXT(read_file("20"), "abc");
    FAILS(open("41", O_RDONLY), ELOOP);
}

FILE_TEST(rename_replaces_its_target_unless_told_not_to) {
    write_file("source", "new", 0600);
    write_file("target", "old", 0600);
    int replaced = OK(open("target", O_RDONLY));
    FAILS(renameat2(AT_FDCWD, "source", AT_FDCWD, "target", RENAME_NOREPLACE), EEXIST);
    OK(rename("source", "target"));
    SAME_TEXT(listing("."), "target");
    SAME_TEXT(read_file("target"), "new");
    SAME_TEXT(read_to_end(replaced), "old");
}

FILE_TEST(rename_keeps_the_tree_a_tree) {
    OK(mkdir("full", 0700));
    OK(mkdir("full/inner", 0700));
    OK(mkdir("empty", 0700));
    write_file("file", "", 0600);
    FAILS(rename("full", "full/inner/deeper"), EINVAL);
    FAILS(rename("file", "empty"), EISDIR);
    FAILS(rename("empty", "file"), ENOTDIR);
    CHECK(rename("empty", "full") == -1 && (errno == ENOTEMPTY || errno == EEXIST));
    OK(rename("full/inner", "empty"));
    EQUAL(stat_of("empty/..").st_ino, stat_of(".").st_ino);
}

FILE_TEST(the_at_calls_start_from_their_descriptor) {
    char target[8] = {0};
    struct stat status;
    OK(mkdir("folder", 0700));
    int folder = OK(open("folder", O_PATH | O_DIRECTORY));
    int file = OK(openat(folder, "file", O_WRONLY | O_CREAT, 0600));
    OK(mkdirat(folder, "inner", 0700));
    OK(symlinkat("file", folder, "soft"));
    OK(linkat(folder, "soft", folder, "hard", AT_SYMLINK_FOLLOW));
    OK(renameat(folder, "hard", AT_FDCWD, "moved"));
    OK(fchmodat(folder, "soft", 0640, 0));
    OK(faccessat(folder, "file", R_OK, 0));
    EQUAL(readlinkat(folder, "soft", target, 7), 4);
    OK(fstatat(folder, "soft", &status, AT_SYMLINK_NOFOLLOW));
    CHECK(S_ISLNK(status.st_mode));
    OK(unlinkat(folder, "inner", AT_REMOVEDIR));
    EQUAL(stat_of("moved").st_mode, S_IFREG | 0640);
    FAILS(openat(file, "x", O_RDONLY), ENOTDIR);
    FAILS(openat(99, "x", O_RDONLY), EBADF);
    FAILS(unlinkat(folder, "file", 0x40000), EINVAL);
    OK(openat(99, "/etc/passwd", O_RDONLY));
    OK(fchdir(folder));
    SAME_TEXT(listing("."), "file soft");
}

FILE_TEST(getdents_gives_every_entry_once_however_small_the_buffer) {
    _Alignas(struct dirent64) char buffer[100];
    int seen[300] = {0}, dots = 0, fd = OK(open(".", O_RDONLY));
    for (int i = 0; i < COUNT(seen); i++) write_file(format("%d", i), "", 0600);
    FAILS(read(fd, buffer, 1), EISDIR);
    FAILS(getdents64(fd, buffer, 8), EINVAL);
    OK(lseek(fd, 0, SEEK_SET));
    for (long size; (size = OK(getdents64(fd, buffer, sizeof buffer)));)
        for (struct dirent64 *entry = (void *)buffer; (char *)entry < buffer + size;
             entry = (void *)entry + entry->d_reclen) {
            if (entry->d_name[0] == '.') dots++;
            else seen[atoi(entry->d_name)]++;
        }
    EQUAL(dots, 2);
    for (int i = 0; i < COUNT(seen); i++) EQUAL(seen[i], 1);
}

FILE_TEST(removing_entries_while_listing_skips_none) {
    for (int i = 0; i < 1500; i++) write_file(format("a-name-that-fills-buffers-%d", i), "", 0600);
    DIR *folder = opendir(".");
    for (struct dirent *entry; (entry = readdir(folder));)
        if (entry->d_name[0] != '.') OK(unlink(entry->d_name));
    SAME_TEXT(listing("."), "");
}

static void *rename_to_and_fro(void *direction) {
    char *from = direction ? "left/file" : "right/file";
    char *to = direction ? "right/file" : "left/file";
    for (int i = 0; i < 500; i++) CHECK(rename(from, to) == 0 || errno == ENOENT);
    return NULL;
}

FILE_TEST(opposite_renames_neither_deadlock_nor_lose_the_file) {
    OK(mkdir("left", 0700));
    OK(mkdir("right", 0700));
    write_file("left/file", "", 0600);
    pthread_t other = start_thread(rename_to_and_fro, "rightwards");
    rename_to_and_fro(NULL);
    join_thread(other);
    SAME_TEXT(format("%s%s", listing("left"), listing("right")), "file");
}

FILE_TEST(an_open_file_follows_its_folder_through_a_rename) {
    OK(mkdir("d", 0700));
    write_file("d/f", "text", 0600);
    int fd = OK(open("d/f", O_RDONLY)), folder = OK(open("d", O_RDONLY));
    OK(rename("d", "e"));
    SAME_TEXT(read_to_end(fd), "text");
    SAME_TEXT(read_to_end(OK(openat(folder, "f", O_RDONLY))), "text");
    SAME_TEXT(link_target(format("/proc/self/fd/%d", fd)), format("%s/e/f", getcwd(NULL, 0)));
}

FILE_TEST(an_unnamed_file_can_be_given_names_unless_it_is_exclusive) {
    int fd = OK(open(".", O_TMPFILE | O_WRONLY, 0600)), exclusive = OK(open(".", O_TMPFILE | O_RDWR | O_EXCL, 0600));
    put(fd, "text");
    CHECK(fstat_of(fd).st_nlink == 0 && !*listing("."));
    OK(linkat(AT_FDCWD, format("/proc/self/fd/%d", fd), AT_FDCWD, "f", AT_SYMLINK_FOLLOW));
    EQUAL(fstat_of(fd).st_nlink, 1);
    SAME_TEXT(read_file("f"), "text");
    FAILS(linkat(AT_FDCWD, format("/proc/self/fd/%d", exclusive), AT_FDCWD, "g", AT_SYMLINK_FOLLOW), ENOENT);
    FAILS(open(".", O_TMPFILE | O_RDONLY, 0600), EINVAL);
    FAILS(open("f", O_TMPFILE | O_RDWR, 0600), ENOTDIR);
}
