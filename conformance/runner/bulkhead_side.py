"""Groups on Bulkhead: a compartment each, on one node that must survive them all."""

import fcntl
import os
import subprocess
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from conformance.runner import container
from conformance.suite import MOUNT_POINT, Group, Mount
from support.commands import Argument, Result
from support.node import Bulkhead

NODE = ["--cpus", "2", "--memory", "4g"]


class BulkheadSide:
    def __init__(self, archive: Path, home: Path, image: str) -> None:
        self.archive = archive
        self.bulkhead = Bulkhead(home)
        self.image = image
        self.environment = os.environ | {"BULKHEAD_HOME": str(home)}
        self.starting = threading.Lock()

    def run(self, group: Group, log: Path) -> tuple[Result, bool]:
        """Also says whether the node survived."""
        node = self.live_node()
        launcher: list[Argument] = [self.bulkhead.binary, "run", "--rm", "--interactive"]
        launcher += ["--hostname", container.HOST_NAME, "--timeout", str(group.timeout)]
        with self.mounting(group.mount) as mount:
            launcher += [*mount, *group.flags, self.image]
            result = container.run(launcher, group, log, self.environment)
        survived = self.node() == node
        if not survived:
            Path(f"{log}.node").write_text(self.bulkhead.logs(), errors="replace")
        return result, survived

    @contextmanager
    def mounting(self, mount: Mount | None) -> Iterator[list[str]]:
        """The flags for it."""
        match mount:
            case None:
                yield []
            case Mount.FOLDER:
                with container.host_folder(self.archive) as folder:
                    yield ["--volume", f"{folder}:{MOUNT_POINT}"]
            case Mount.VOLUME:
                name = f"conformance-{uuid.uuid4().hex}"
                try:
                    yield ["--volume", f"{name}:{MOUNT_POINT}"]
                finally:
                    self.bulkhead("volume", "rm", "--force", name)

    def node(self) -> int | None:
        """QEMU's process ID, if the node answers. A busy host may make it miss one question."""
        for _ in range(6):
            status = self.bulkhead.status()
            if status["responding"]:
                return int(status["qemu_pid"])
        return None

    def live_node(self) -> int | None:
        with self.starting:
            if node := self.node():
                return node
            self.bulkhead("node", "stop").checked()
            self.bulkhead("node", "start", *NODE).checked()
            return self.node()


@contextmanager
def in_own_store(archive: Path) -> Iterator[BulkheadSide]:
    """The store lies beside the image's tar, which is therefore imported once."""
    side = BulkheadSide(archive, archive.with_name("home"), "conformance")
    side.bulkhead.home.mkdir(exist_ok=True)
    with archive.with_name("home.lock").open("w") as lock:
        # Another checkout's run has another build's node.
        fcntl.flock(lock, fcntl.LOCK_EX)
        side.bulkhead("node", "stop").checked()
        if not side.bulkhead.rows("images"):
            command: list[Argument] = [side.bulkhead.binary, "import", archive, side.image]
            subprocess.check_output(command, env=side.environment)
        try:
            yield side
        finally:
            side.bulkhead("node", "stop").checked()
