"""A container in the Linux guest."""

import json
import shlex
from collections.abc import Mapping, Sequence

GRANTED = ["CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_SETGID", "CAP_SETUID"]
MOUNTS = [
    {"destination": destination, "type": kind, "source": kind}
    for destination, kind in [("/proc", "proc"), ("/dev", "tmpfs"), ("/dev/shm", "tmpfs")]
]


def contain(
    name: str,
    command: Sequence[str],
    root: str = "/mnt",
    mounts: Sequence[Mapping[str, object]] = (),
    network: str | None = None,
) -> str:
    """A line of shell. No seccomp filter, and no limits, either of which would cost Linux."""
    configuration = {
        "ociVersion": "1.0.2",
        "root": {"path": root},
        "process": {
            "args": command,
            "cwd": "/",
            "env": ["PATH=/usr/sbin:/usr/bin"],
            "capabilities": dict.fromkeys(["bounding", "effective", "permitted"], GRANTED),
            "rlimits": [{"type": "RLIMIT_NOFILE", "hard": 65536, "soft": 65536}],
        },
        "mounts": [*MOUNTS, *mounts],
        "linux": {
            "namespaces": [
                {"type": "network"} | ({"path": network} if network else {}),
                *({"type": kind} for kind in ("pid", "ipc", "uts", "mount")),
            ]
        },
    }
    return f"contain {name} {shlex.quote(json.dumps(configuration))}"
