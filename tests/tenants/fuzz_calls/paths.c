/* Paths. Most are a few names in the batch's own folder, so that calls meet each other's files. */
#include "fuzz.h"

static const char *name(void) { return ONE_TEXT("a", "a", "b", "b", "c", "d", "e", "link", "fifo", "d/a", "d/d", "d/d/a"); }

static const char *process_file(void) {
    return ONE_TEXT("", "stat", "statm", "status", "maps", "smaps", "smaps_rollup", "pagemap", "mem", "cmdline", "environ",
                    "auxv", "comm", "limits", "mounts", "mountinfo", "fd", "fdinfo", "task", "cwd", "root", "exe", "ns/pid",
                    "oom_score", "oom_score_adj", "cgroup", "io", "net/tcp", "net/udp6", "net/unix", "map_files");
}

static const char *system_file(void) {
    return ONE_TEXT("/", "/etc", "/etc/passwd", "/etc/hosts", "/tmp", "/volume", "/folder", "/dev", "/dev/null", "/dev/zero",
                    "/dev/full", "/dev/urandom", "/dev/tty", "/dev/ptmx", "/dev/pts", "/dev/pts/0", "/dev/fuse", "/dev/stdin",
                    "/dev/mqueue", "/dev/mqueue/a", "/proc", "/proc/stat", "/proc/meminfo", "/proc/locks", "/proc/cpuinfo",
                    "/proc/sysvipc/shm", "/proc/sysvipc/sem", "/proc/sysvipc/msg", "/proc/sys/kernel", "/proc/thread-self",
                    "/proc/sys/kernel/hostname", "/sys/fs/cgroup", "/sys/fs/cgroup/memory.stat", "/sys/class/net/lo");
}

long path(void) {
    char made[PATH_MAX + 16];
    switch (below(24)) {
    case 0: case 1: return text(system_file());
    case 2: return text(ONE_TEXT("", ".", "..", "d/..", "d/.", "a/", "link/", "d//", "../..", "link/a"));
    case 3: sprintf(made, "/proc/self/%s", process_file()); break;
    case 4: sprintf(made, "/proc/%ld/%s", from(PROCESS), process_file()); break;
    case 5: sprintf(made, "/proc/self/%s/%ld", ONE_TEXT("fd", "fd", "fdinfo"), descriptor()); break;
    case 6: sprintf(made, "%s/%s", ONE_TEXT("/tmp", "/layer", "/volume", "/folder", "/dev/shm", "/dev", "/etc"), name()); break;
    case 7: sprintf(made, FUSE_FOLDER "/%s", name()); break;
    case 8: sprintf(made, "%0*d", (int)ONE_OF(100, NAME_MAX, NAME_MAX + 1, PATH_MAX - 1, PATH_MAX), 0); break;
    default: return text(name());
    }
    return text(made);
}
