/* openat2(2). */
#include "harness.h"
#include <linux/openat2.h>

static int open_how(int from, const char *path, uint64_t flags, uint64_t mode, uint64_t resolve) {
    struct open_how how = {flags, mode, resolve};
    int fd;
    /* Linux gives up on `..` if anything on the machine was renamed meanwhile. */
    do fd = syscall(SYS_openat2, from, path, &how, sizeof how);
    while (fd == -1 && errno == EAGAIN && !(resolve & RESOLVE_CACHED));
    return fd;
}

#define OPEN(from, path, resolve) open_how(from, path, O_RDONLY, 0, resolve)

static int new_jail(void) {
    OK(mkdir("jail", 0700));
    OK(mkdir("jail/d", 0700));
    write_file("f", "outer", 0600);
    write_file("jail/f", "inner", 0600);
    OK(symlink("../../f", "jail/d/up"));
    OK(symlink("/f", "jail/d/absolute"));
    OK(symlink("../f", "jail/d/near"));
    return OK(open("jail", O_PATH));
}

FILE_TEST(beneath_refuses_every_way_out) {
    int jail = new_jail();
    SAME_TEXT(read_to_end(OK(OPEN(jail, "d/../d/near", RESOLVE_BENEATH))), "inner");
    const char *escapes[] = {"../f", "../jail/f", "/etc", "d/up", "d/absolute"};
    for (int i = 0; i < COUNT(escapes); i++) FAILS(OPEN(jail, escapes[i], RESOLVE_BENEATH), EXDEV);
    FAILS(open_how(jail, "d/up", O_CREAT, 0600, RESOLVE_BENEATH), EXDEV);
    SAME_TEXT(read_to_end(OK(OPEN(jail, "d/up", 0))), "outer");
}

FILE_TEST(in_root_takes_the_folder_for_the_root) {
    int jail = new_jail();
    const char *paths[] = {"../f", "/f", "d/up", "d/absolute"};
    for (int i = 0; i < COUNT(paths); i++) SAME_TEXT(read_to_end(OK(OPEN(jail, paths[i], RESOLVE_IN_ROOT))), "inner");
    OK(open_how(jail, "/../new", O_CREAT, 0600, RESOLVE_IN_ROOT));
    SAME_TEXT(listing("jail"), "d f new");
}

FILE_TEST(links_can_be_ruled_out) {
    int jail = new_jail(), proc = OK(open("/proc", O_PATH));
    FAILS(OPEN(jail, "d/near", RESOLVE_NO_SYMLINKS), ELOOP);
    OK(open_how(jail, "d/near", O_PATH | O_NOFOLLOW, 0, RESOLVE_NO_SYMLINKS));
    OK(OPEN(proc, "self/status", RESOLVE_NO_MAGICLINKS));
    FAILS(OPEN(proc, "self/cwd", RESOLVE_NO_MAGICLINKS), ELOOP);
    FAILS(OPEN(proc, "self/cwd", RESOLVE_IN_ROOT), EXDEV);
}

TEST(no_xdev_stays_in_one_mount) {
    int proc = OK(open("/proc", O_PATH));
    OK(OPEN(proc, "self/status", RESOLVE_NO_XDEV));
    OK(OPEN(proc, "/etc", RESOLVE_NO_XDEV));
    FAILS(OPEN(proc, "..", RESOLVE_NO_XDEV), EXDEV);
    FAILS(OPEN(proc, "self/root", RESOLVE_NO_XDEV), EXDEV);
    FAILS(OPEN(AT_FDCWD, "/dev/null", RESOLVE_NO_XDEV), EXDEV);
}

TEST(openat2_refuses_what_openat_would_ignore) {
    uint64_t longer[4] = {0};
    FAILS(open_how(AT_FDCWD, "/", 1UL << 40, 0, 0), EINVAL);
    FAILS(open_how(AT_FDCWD, "/", O_RDONLY, 0600, 0), EINVAL);
    FAILS(open_how(AT_FDCWD, "/", O_PATH | O_RDWR, 0, 0), EINVAL);
    FAILS(OPEN(AT_FDCWD, "/", 1 << 20), EINVAL);
    FAILS(OPEN(AT_FDCWD, "/", RESOLVE_BENEATH | RESOLVE_IN_ROOT), EINVAL);
    FAILS(open_how(AT_FDCWD, "/", O_TRUNC, 0, RESOLVE_CACHED), EAGAIN);
    FAILS(syscall(SYS_openat2, AT_FDCWD, "/", longer, 16), EINVAL);
    OK(syscall(SYS_openat2, AT_FDCWD, "/", longer, sizeof longer));
    longer[3] = 1;
    FAILS(syscall(SYS_openat2, AT_FDCWD, "/", longer, sizeof longer), E2BIG);
}
