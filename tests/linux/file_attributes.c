/* ioctl_iflags(2), ioctl_ficlone(2), name_to_handle_at(2) and fchmodat2. */
#include "harness.h"
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>

enum { SYS_FCHMODAT2 = 452 };

static int file_in_tmpfs(void) {
    enter_scratch_folder("/dev/shm");
    write_file("f", "text", 0600);
    return OK(open("f", O_RDWR));
}

TEST(a_flag_can_keep_the_time_of_access) {
    int fd = file_in_tmpfs(), flags = -1;
    OK(ioctl(fd, FS_IOC_GETFLAGS, &flags));
    EQUAL(flags, 0);
    OK(ioctl(fd, FS_IOC_SETFLAGS, &(int){FS_NOATIME_FL}));
    OK(futimens(fd, (struct timespec[]){{1, 0}, {2, 0}}));
    read_file("f");
    EQUAL(fstat_of(fd).st_atime, 1);
    OK(ioctl(fd, FS_IOC_SETFLAGS, &(int){0}));
    read_file("f");
    CHECK(fstat_of(fd).st_atime > 1);
    FAILS(ioctl(fd, FS_IOC_SETFLAGS, &(int){FS_COMPR_FL}), EOPNOTSUPP);
    FAILS(ioctl(new_pipe(0).reader, FS_IOC_GETFLAGS, &flags), ENOTTY);
    become_nobody();
    FAILS(ioctl(fd, FS_IOC_SETFLAGS, &(int){FS_NODUMP_FL}), EPERM);
}

TEST(a_file_in_memory_has_no_blocks_to_map_or_share) {
    int fd = file_in_tmpfs(), copy = OK(creat("g", 0600));
    FAILS(ioctl(fd, FS_IOC_FIEMAP, &(struct fiemap){.fm_length = PAGE}), EOPNOTSUPP);
    FAILS(ioctl(copy, FICLONE, fd), EOPNOTSUPP);
    FAILS(ioctl(fd, FICLONE, copy), EBADF);
    FAILS(ioctl(copy, FICLONE, OK(open("/etc/passwd", O_RDONLY))), EXDEV);
}

TEST(a_handle_stands_for_a_file_whatever_its_name) {
    struct { struct file_handle head; char bytes[MAX_HANDLE_SZ]; } handles[3] = {0};
    int fd = file_in_tmpfs(), mount;
    FAILS(name_to_handle_at(AT_FDCWD, "f", &handles[0].head, &mount, 0), EOVERFLOW);
    handles[1] = handles[2] = handles[0];
    OK(name_to_handle_at(fd, "", &handles[0].head, &mount, AT_EMPTY_PATH));
    OK(rename("f", "g"));
    OK(name_to_handle_at(AT_FDCWD, "g", &handles[1].head, &mount, 0));
    OK(name_to_handle_at(AT_FDCWD, ".", &handles[2].head, &mount, 0));
    CHECK(!memcmp(&handles[0], &handles[1], sizeof *handles) && memcmp(&handles[0], &handles[2], sizeof *handles));
    FAILS(name_to_handle_at(AT_FDCWD, "/proc/self", &handles[0].head, &mount, 0), EOPNOTSUPP);
    become_nobody();
    FAILS(open_by_handle_at(fd, &handles[1].head, O_RDONLY), EPERM);
}

FILE_TEST(a_mode_can_be_changed_without_following_a_link) {
    write_file("f", "", 0600);
    OK(symlink("f", "l"));
    /* Linux has this call from 6.6 on. */
    if (syscall(SYS_FCHMODAT2, AT_FDCWD, "f", 0640, AT_SYMLINK_NOFOLLOW) == -1) return EQUAL(errno, ENOSYS);
    FAILS(syscall(SYS_FCHMODAT2, AT_FDCWD, "l", 0666, AT_SYMLINK_NOFOLLOW), EOPNOTSUPP);
    EQUAL(stat_of("f").st_mode, S_IFREG | 0640);
    OK(syscall(SYS_FCHMODAT2, OK(open("f", O_PATH)), "", 0400, AT_EMPTY_PATH));
    EQUAL(stat_of("f").st_mode, S_IFREG | 0400);
}
