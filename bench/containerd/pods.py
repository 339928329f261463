"""The memory that each further idle pod takes."""

import json
import re
import time
from collections import Counter
from contextlib import suppress
from pathlib import PurePath

from support import containerd
from support.node import Bulkhead
from support.pod_images import BUSYBOX, built
from support.spare_host import SpareHost

# The first pods pay for what all share, such as the image and the shim's own code.
FIRST, FURTHER = 4, 20
SETTLING_SECONDS = 3

TOTAL, SHIMS, NODE, WORKLOADS, CONTAINERD, IN_THE_NODE = SHOWN = (
    "The host's memory for each further pod",
    "Of that, its shim",
    "QEMU and the daemon",
    "The workload",
    "containerd",
    "What the node itself counts",
)
# By how the name that a process was called by begins.
PARTS = {
    "containerd-shim": SHIMS,
    "containerd": CONTAINERD,
    "qemu": NODE,
    "bulkhead": NODE,
    "docker-registry": None,
}


def _crictl(host: SpareHost, *arguments: str) -> str:
    flags = [f"--runtime-endpoint={containerd.ENDPOINT}", "--timeout=100s"]
    return host(built("cri-tools") / "crictl", *flags, *arguments).checked()


def _start_pod(host: SpareHost, handler: str, name: str) -> None:
    # 1 gives each container its own processes, as a kubelet asks.
    linux = {"security_context": {"namespace_options": {"pid": 1}}}
    pod = {"metadata": {"name": name, "uid": name, "namespace": "bench"}, "linux": linux}
    sleeper = {"metadata": {"name": "sleeper"}, "image": {"image": BUSYBOX}, "linux": linux}
    host.write("/run/pod.json", json.dumps(pod))
    host.write("/run/sleeper.json", json.dumps(sleeper | {"command": ["sleep", "3600"]}))
    _crictl(host, "run", f"--runtime={handler}", "--no-pull", "/run/sleeper.json", "/run/pod.json")


def _kibibytes(host: SpareHost, node: Bulkhead | None) -> Counter[str]:
    """Each process's proportional set size, which counts a shared page once."""
    time.sleep(SETTLING_SECONDS)
    used = Counter(dict.fromkeys([SHIMS, NODE, WORKLOADS, CONTAINERD, TOTAL], 0))
    for process in host.path("/proc").glob("[0-9]*"):
        with suppress(FileNotFoundError, ProcessLookupError):
            name = PurePath((process / "cmdline").read_text().split("\0")[0]).name
            sizes = re.findall(r"^Pss: +(\d+)", (process / "smaps_rollup").read_text(), re.M)
            if part := next((PARTS[each] for each in PARTS if name.startswith(each)), WORKLOADS):
                used[part] += sum(map(int, sizes))
                used[TOTAL] += sum(map(int, sizes))
    if node:
        used[IN_THE_NODE] = -node.status()["memory_free"] // 1024
    return used


def further_pod(host: SpareHost, handler: str, node: Bulkhead | None) -> dict[str, int]:
    """KiB for each pod, by where they go."""
    _crictl(host, "pull", BUSYBOX)
    for number in range(FIRST):
        _start_pod(host, handler, f"first-{number}")
    before = _kibibytes(host, node)
    for number in range(FURTHER):
        _start_pod(host, handler, f"further-{number}")
    after = _kibibytes(host, node)
    running = len(_crictl(host, "ps", "--quiet", "--state=running").split())
    assert running == FIRST + FURTHER, f"only {running} of the pods' containers still run"
    return {part: (after[part] - before[part]) // FURTHER for part in after}
