"""A host folder for the Linux guest."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.machine import MEMORY

MOUNT = "mount -t virtiofs folder /run/folder"
# Seconds.
START_TIMEOUT = 10


def _command(folder: Path, socket: Path) -> list[str]:
    path = os.pathsep.join([*os.get_exec_path(), "/usr/libexec", "/usr/lib/qemu"])
    program = shutil.which("virtiofsd", path=path) or "virtiofsd"
    as_root = [] if os.geteuid() == 0 else ["unshare", "--map-root-user", "--map-auto"]
    return ["env", *as_root, program, f"--socket-path={socket}", "-o", f"source={folder}"]


@contextmanager
def serving(folder: Path, scratch: Path) -> Iterator[list[str]]:
    """Gives QEMU's arguments. There are none if virtiofsd does not start, and the mount fails."""
    socket, log = scratch / "virtiofs.sock", scratch / "virtiofs.log"
    socket.unlink(missing_ok=True)
    with (
        log.open("w") as output,
        subprocess.Popen(_command(folder, socket), stdout=output, stderr=output) as server,
    ):
        try:
            deadline = time.monotonic() + START_TIMEOUT
            while not socket.exists() and server.poll() is None and time.monotonic() < deadline:
                time.sleep(0.02)
            if socket.exists() and server.poll() is None:
                yield f"""
                    -object memory-backend-memfd,id=ram,size={MEMORY},share=on
                    -machine memory-backend=ram
                    -chardev socket,id=folder,path={socket.name}
                    -device vhost-user-fs-pci,chardev=folder,tag=folder
                """.split()
            else:
                print(f"Linux: virtiofsd did not start: {log.read_text()}", file=sys.stderr)
                yield []
        finally:
            server.kill()
