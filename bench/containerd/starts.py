"""The time of a whole `ctr run --rm`."""

from bench.samples import Samples
from support.containerd import RUNTIME_TYPES
from support.pod_images import BUSYBOX
from support.spare_host import SpareHost

RUNS = 21

# The clock is inside the host, so that entering it does not count.
TIMED = 'start=$EPOCHREALTIME; "$@" || exit; echo "${start/./} ${EPOCHREALTIME/./}"'


def _nanoseconds(host: SpareHost, handler: str, name: str) -> int:
    command = ["ctr", "run", "--rm", "--runtime", RUNTIME_TYPES[handler], BUSYBOX, name, "true"]
    start, end = host("bash", "-c", TIMED, "bash", *command).checked().split()
    return (int(end) - int(start)) * 1000


def ctr_run(host: SpareHost, handlers: list[str]) -> dict[str, Samples]:
    """The runtimes take turns, so that a change in the host's speed falls on both."""
    host("ctr", "images", "pull", "--hosts-dir=/etc/containerd/mirrors", BUSYBOX).checked()
    times: dict[str, Samples] = {handler: [] for handler in handlers}
    for run in range(1 + RUNS):
        for handler in handlers:
            times[handler].append(_nanoseconds(host, handler, f"{handler}-{run}"))
    # The first run converts the image's layers, and warms the caches.
    return {handler: each[1:] for handler, each in times.items()}
