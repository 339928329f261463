"""Each group gets a containerd of its own, with runc or with Bulkhead's shim and a new node."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from conformance.critest import images
from conformance.runner import container
from conformance.suite import Group
from support import TIMEOUT, containerd
from support.commands import Result
from support.spare_host import SpareHost, spare_host


@contextmanager
def host_for(group: Group) -> Iterator[SpareHost]:
    pulls = group.name == "image-manager"
    served = images.for_pulling() if pulls else images.for_containers()
    with spare_host(group.timeout + 3 * TIMEOUT) as host:
        containerd.serve_images(host, served)
        yield host


def run_critest(host: SpareHost, handler: str, group: Group, log: Path) -> Result:
    """The report is the result's output, and what critest says meanwhile is its errors."""
    containerd.start_containerd(host)
    report, progress = container.streams(log)
    log.parent.mkdir(parents=True, exist_ok=True)
    report.write_text("")
    command = [*host.prefix, *group.command, f"--runtime-handler={handler}"]
    command += [f"--{service}-endpoint={containerd.ENDPOINT}" for service in ("runtime", "image")]
    command += [f"--ginkgo.json-report={report}", f"--ginkgo.timeout={group.timeout}s"]
    with progress.open("wb") as said:
        code = subprocess.call(command, stdin=subprocess.DEVNULL, stdout=said, stderr=said)
    Path(f"{log}.containerd").write_text(host.log("containerd"))
    return container.read_log(log, code)


class WithRunc:
    def run(self, group: Group, log: Path) -> Result:
        with host_for(group) as host:
            return run_critest(host, "runc", group, log)


class WithBulkhead:
    def run(self, group: Group, log: Path) -> tuple[Result, bool]:
        with host_for(group) as host:
            node = containerd.start_node(host)
            qemu = node.status()["qemu_pid"]
            result = run_critest(host, "bulkhead", group, log)
            Path(f"{log}.node").write_text(node.logs(), errors="replace")
            return result, node.status().get("qemu_pid") == qemu
