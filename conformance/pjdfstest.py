"""pjdfstest, which checks a file system against POSIX, in /tmp and in the writable layer."""

import re
import subprocess
from pathlib import Path

from conformance import CHECKOUT
from conformance.suite import MOUNT_POINT, Group, Mount, Outcome, Outcomes, Suite
from support import archives
from support.commands import Result

# Every optional feature that Linux has. The cases for a read-only mount stay off, since they need
# a capability that a container lacks. A nap must outlast a tick of Linux's file times.
SETTINGS = """
[features]
posix_fallocate = {}
rename_ctime = {}
utime_now = {}
utimensat = {}

[settings]
naptime = 0.02

[dummy_auth]
entries = [["nobody", "nogroup"], ["daemon", "daemon"]]
"""

IMAGE = "scripts/debian-image"
PLACES = {"tmp": "/tmp", "layer": "/var/tmp"}

REPORT = re.compile(r"^(\S+) +(ok|FAILED|skipped)$", re.MULTILINE)
OUTCOMES = {"ok": Outcome.PASSED, "FAILED": Outcome.FAILED, "skipped": Outcome.SKIPPED}


def group_in(name: str, place: str, mount: Mount | None = None) -> Group:
    built = subprocess.check_output([CHECKOUT / "scripts/pjdfstest"], text=True)
    files: archives.Files = {
        "pjdfstest": archives.program(Path(built.strip()).read_bytes()),
        "pjdfstest.toml": SETTINGS.encode(),
    }
    command = ["/pjdfstest", "--configuration-file", "/pjdfstest.toml"]
    command += ["--secondary-fs", "/dev/shm"]
    return Group(name, [*command, "--path", place], files, mount=mount)


def groups() -> list[Group]:
    return [group_in(name, place) for name, place in PLACES.items()]


def read(group: Group, result: Result) -> Outcomes:
    return {case: OUTCOMES[word] for case, word in REPORT.findall(result.out)}


def suite_on(mount: Mount) -> Suite:
    return Suite(
        lambda: [group_in(mount.value, MOUNT_POINT, mount)], read, least_share=0.98, image=IMAGE
    )


SUITE = Suite(groups, read, least_share=0.99, image=IMAGE)
