/* Recipes for the calls on names and attributes. */
#include "fuzz.h"
#include <sys/inotify.h>

static long open_flags(void) {
    long rare = some_of(O_PATH | O_TMPFILE | O_DIRECT | O_SYNC | O_NOATIME | O_NOFOLLOW | O_EXCL | O_ASYNC);
    return ONE_OF(O_RDONLY, O_WRONLY, O_RDWR, O_RDWR | O_CREAT) | some_of(O_TRUNC | O_APPEND | O_CLOEXEC | O_NONBLOCK) | some_of(rare);
}

static long mode(void) { return one_in(4) ? below(010000) : 0777; }
static long type(void) { return ONE_OF(S_IFREG, S_IFIFO, S_IFSOCK, S_IFCHR, S_IFBLK) | mode(); }
static long lookup(void) { return some_of(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH); }
static long times(void) { return MAYBE(LONGS(offset(), ONE_OF(0, 999, UTIME_NOW), offset(), ONE_OF(0, 999, UTIME_OMIT))); }

static long key(void) {
    return text(one_in(3) ? ONE_TEXT("user.", "user.b", "trusted.a", "security.capability", "system.posix_acl_access") : "user.a");
}

static long access_list(void) {
    return INTS(2, 0x70001, -1, below(8) << 16 | 2, user(), 0x70004, -1, below(8) << 16 | 0x10, -1, 0x70020, -1);
}

MAKES(REGULAR, open, path(), open_flags(), mode())
MAKES(REGULAR, openat, at(), path(), open_flags(), mode())
MAKES(SPECIAL, openat2, at(), path(), LONGS(open_flags(), 0, some_of(0x3f)), last_size)
MAKES(FOLDER, open, path(), O_DIRECTORY | some_of(O_PATH))
MAKES(REGULAR, creat, path(), mode())
CALL(mkdir, path(), mode())
CALL(mkdirat, at(), path(), mode())
CALL(mknod, path(), type(), ONE_OF(0, 0x103, 0x502))
CALL(mknodat, at(), path(), type(), ONE_OF(0, 0x105, 0x8800))
CALL(rmdir, path())
CALL(unlink, path())
CALL(unlinkat, at(), path(), some_of(AT_REMOVEDIR))
CALL(rename, path(), path())
CALL(renameat, at(), path(), at(), path())
CALL(renameat2, at(), path(), at(), path(), below(3))
CALL(link, path(), path())
CALL(linkat, at(), path(), at(), path(), some_of(AT_SYMLINK_FOLLOW))
CALL(linkat, file(), text(""), at(), path(), AT_EMPTY_PATH)
CALL(symlink, path(), path())
CALL(symlinkat, path(), at(), path())
CALL(readlink, path(), buffer(), last_size)
CALL(readlinkat, at(), path(), buffer(), last_size)
CALL(getdents, from(FOLDER), buffer(), last_size)
CALL(getdents64, from(FOLDER), buffer(), last_size)
CALL(lseek, from(FOLDER), offset(), below(3))
CALL(getcwd, buffer(), last_size)
IN_CHILD(chdir, path())
CALL(fchdir, from(FOLDER))
IN_CHILD(chroot, ONE_OF(path(), text(".")))
CALL(stat, path(), output())
CALL(lstat, path(), output())
CALL(fstat, descriptor(), output())
CALL(newfstatat, at(), path(), output(), lookup())
CALL(statx, at(), path(), lookup(), some_of(0x3fff), output())
CALL(statfs, path(), output())
CALL(fstatfs, descriptor(), output())
CALL(access, path(), below(8))
CALL(faccessat, at(), path(), below(8))
CALL(faccessat2, at(), path(), below(8), lookup() | some_of(AT_EACCESS))
CALL(chmod, path(), mode())
CALL(fchmod, file(), mode())
CALL(fchmodat, at(), path(), mode())
CALL(fchmodat2, at(), path(), mode(), lookup())
CALL(chown, path(), user(), user())
CALL(lchown, path(), user(), user())
CALL(fchown, file(), user(), user())
CALL(fchownat, at(), path(), user(), user(), lookup())
CALL(umask, some_of(0777))
CALL(utime, path(), times())
CALL(utimes, path(), times())
CALL(futimesat, at(), path(), times())
CALL(utimensat, at(), path(), times(), lookup())
CALL(utimensat, file(), 0, times())
CALL(truncate, path(), offset())
CALL(setxattr, path(), key(), buffer(), last_size, below(3))
CALL(setxattr, path(), text(ONE_TEXT("system.posix_acl_access", "system.posix_acl_default")), access_list(), last_size)
CALL(lsetxattr, path(), key(), buffer(), last_size)
CALL(fsetxattr, file(), key(), buffer(), last_size)
CALL(getxattr, path(), key(), buffer(), last_size)
CALL(lgetxattr, path(), key(), buffer(), last_size)
CALL(fgetxattr, file(), key(), buffer(), last_size)
CALL(listxattr, path(), buffer(), last_size)
CALL(llistxattr, path(), buffer(), last_size)
CALL(flistxattr, file(), buffer(), last_size)
CALL(removexattr, path(), key())
CALL(lremovexattr, path(), key())
CALL(fremovexattr, file(), key())
CALL(name_to_handle_at, at(), path(), ARRAY(int, 128, [34] = 0), output(), some_of(AT_EMPTY_PATH))
CALL(open_by_handle_at, from(FOLDER), INTS(8, 1, 1, 0), open_flags())
MAKES(INOTIFY, inotify_init)
MAKES(INOTIFY, inotify_init1, some_of(IN_NONBLOCK | IN_CLOEXEC))
CALL(inotify_add_watch, from(INOTIFY), path(), some_of(IN_ALL_EVENTS | IN_ONESHOT | IN_MASK_ADD | IN_EXCL_UNLINK))
CALL(inotify_rm_watch, from(INOTIFY), below(4))
CALL(read, from(INOTIFY), buffer(), last_size)
CALL(umount2, one_in(2) ? path() : text(FUSE_FOLDER), some_of(15))

/* Nothing serves this mount, so it is gone before it can block every path. */
RECIPE {
    char options[80];
    int device = open("/dev/fuse", O_RDWR);
    long target = path();
    sprintf(options, "fd=%d,rootmode=%o,user_id=0,group_id=0", device, (int)ONE_OF(S_IFDIR, S_IFDIR, type()));
    TRY(mount, text("unserved"), target, text("fuse"), some_of(15), placed(options, sizeof options));
    close(device);
    TRY(umount2, target, 2);
}
