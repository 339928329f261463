"""stress-ng's operating system stressors, with `--verify`. Each is one short case."""

import re

from conformance.suite import NOBODY, Group, Outcome, Outcomes, Suite
from support.commands import Result

# This is `--class os`, without those that could harm the host, which exhaustion.py runs, and these:
# - They act on the machine or its devices, or need a capability that a container lacks: apparmor,
#   bind-mount, binderfs, cpu-online, cyclic, efivar, fanotify, handle, idle-page, key, klog, kvm,
#   loop, memhotplug, netlink-proc, netlink-task, pci, quota, ramfs, reboot, rtc, swap, tun, umount,
#   verity, watchdog.
# - Their protocols, io_uring and nested namespaces are left out on purpose: af-alg, dccp,
#   icmp-flood, io-uring, rawpkt, rawsock, rawudp, sockdiag, unshare.
# - It skips itself on the CPU that QEMU emulates, which is not Intel's: x86syscall.
# - It runs only what its user supplies: plugin.
STRESSORS = """
    access aio aiol alarm bad-altstack cap chattr chdir chmod chown chroot clock clone close
    copy-file daemon dentry dir dirdeep dirmany dnotify dup dynlib epoll eventfd exec exit-group
    fallocate fault fcntl fiemap fifo file-ioctl filename flock fork fpunch fsize fstat full
    futex get getdent getrandom hdd inode-flags inotify io iomix ioprio itimer kcmp kill
    landlock lease link loadavg locka lockf lockofd madvise malloc memfd mincore mknod mlock
    mmap mmapaddr mmapfixed mmapmany mprotect mq mremap msg msync msyncmany munmap mutex
    nanosleep nice null numa open pagemove pageswap personality pidfd ping-sock pipe pipeherd
    poll prctl pthread ptrace pty race-sched readahead remap rename resched revio ring-pipe
    rlimit rmap schedpolicy seal seccomp seek sem sem-sysv sendfile session set shm shm-sysv
    sigabrt sigchld sigfd sigfpe sigio signal signest sigpending sigpipe sigq sigrt sigsegv
    sigsuspend sigtrap sleep sock sockabuse sockfd sockmany sockpair spawn splice switch symlink
    sync-file syscall sysinfo tee timer timerfd tlb-shootdown tmpfs touch udp udp-flood urandom
    userfaultfd usersyscall utime vdso vfork vm vm-addr vm-rw vm-segv vm-splice wait
    xattr yield zero zombie
"""

# Linux's side has no limits, so these replace defaults that are sized for a whole machine.
BYTES = """copy-file fallocate fiemap hdd iomix memfd mmap mremap msync readahead shm shm-sysv
    sync-file vm vm-rw"""
TASKS = "clone loadavg pthread pty sleep zombie"
BOUNDS = {
    **{name: [f"--{name}-bytes", "16m"] for name in BYTES.split()},
    **{name: [f"--{name}-max", "64"] for name in TASKS.split()},
    "copy-file": ["--copy-file-bytes", "128m"],
    "daemon": ["--daemon-ops", "200"],
    "malloc": ["--malloc-max", "1024"],
    "timerfd": ["--timerfd-fds", "64"],
    "exec": ["--exec-max", "8"],
}
LIMITS = ["--memory", "1g", "--pids-limit", "1024"]

# Under emulation, one operation of these takes about a second or more.
SLOW = "fallocate madvise mmapfixed mremap pagemove shm shm-sysv vm-rw xattr"

# Without these, they would skip themselves.
LAUNCHERS = {"exec": NOBODY, "spawn": NOBODY, "seccomp": ["setpriv", "--no-new-privs"]}

GAVE_UP = re.compile("skipping|be skipped")


def command(name: str, seconds: int) -> list[str]:
    options = ["--verify", "--metrics-brief", "--temp-path", "/tmp", "--timeout", str(seconds)]
    return ["stress-ng", f"--{name}", "1", *options]


def group(name: str) -> Group:
    launcher = ["prlimit", "--nofile=1024", *LAUNCHERS.get(name, [])]
    seconds, bounds = 1, BOUNDS.get(name, [])
    if name in SLOW.split():
        seconds, bounds = 60, [*bounds, f"--{name}-ops", "1"]
    return Group(name, [*launcher, *command(name, seconds), *bounds], timeout=120, flags=LIMITS)


def groups() -> list[Group]:
    return [group(name) for name in STRESSORS.split()]


def read(group: Group, result: Result) -> Outcomes:
    """stress-ng succeeds even if its stressor gave up, or did nothing."""
    text = result.out + result.err
    operations = re.search(rf"^stress-ng: metrc: \[\d+\] {group.name} +(\d+)", text, re.MULTILINE)
    if result.code not in (0, 3, 4) or re.search(r"^stress-ng: (fail|error):", text, re.MULTILINE):
        return {group.name: Outcome.FAILED}
    worked = result.code == 0 and operations and int(operations[1]) > 0
    return {group.name: Outcome.PASSED if worked and not GAVE_UP.search(text) else Outcome.SKIPPED}


SUITE = Suite(groups, read, least_count=80)
