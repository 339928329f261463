"""OCI runtimes and bundles. A runtime is runc or ours, with its state in a temporary folder."""

import json
import os
import shlex
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from support import TIMEOUT, commands
from support.commands import Argument, Result
from support.node import Bulkhead

NAMESPACES = ("pid", "ipc", "uts", "mount", "network")

AWAIT_TERM = "trap 'exit 7' TERM; echo ready; while :; do sleep 0.05; done"
# A client may set the size only after the start.
ON_TERMINAL = """
    until [ "$(busybox stty size 2>&1)" = "24 80" ]; do sleep 0.05; done
    echo ready; read line; busybox tty; exit $line
"""


def require(program: str) -> str:
    """Skips the test unless it runs as root, on a host with that program."""
    path = shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin")
    if path is None or os.geteuid() != 0:
        pytest.skip(f"it needs root and {program}")
    return path


@dataclass
class Runtime:
    """`path` is a script, since clients pass on neither variables nor, always, flags."""

    path: Path
    is_ours: bool

    @classmethod
    def install(cls, folder: Path, node: Bulkhead | None) -> "Runtime":
        """Without a node, it is runc."""
        words: list[Argument]
        if node is None:
            words = [require("runc")]
        else:
            (folder / "bulkhead-runtime").symlink_to(node.binary)
            words = ["env", f"BULKHEAD_HOME={node.home}", folder / "bulkhead-runtime"]
        command = shlex.join(map(str, [*words, "--root", folder / "containers"]))
        path = folder / "runtime"
        path.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        path.chmod(0o755)
        return cls(path, node is not None)

    def __call__(self, *arguments: Argument, stdin: bytes = b"") -> Result:
        return commands.run([self.path, *arguments], stdin)

    def detached(self, *arguments: Argument) -> Result:
        """For a command that leaves a process behind, which would hold a pipe open."""
        with tempfile.TemporaryFile("w+") as errors:
            nothing = subprocess.DEVNULL
            command = [self.path, *arguments]
            code = subprocess.call(
                command, stdin=nothing, stdout=nothing, stderr=errors, timeout=TIMEOUT
            )
            errors.seek(0)
            return Result(code, err=errors.read())

    def state(self, container: str) -> Any:
        return json.loads(self("state", container).checked())

    def await_stop(self, container: str) -> None:
        commands.wait_until(lambda: self.state(container)["status"] == "stopped", "it stops")

    def clear(self) -> None:
        for container in self("list", "-q").out.split():
            self("delete", "--force", container).checked()


def unpack(tar: Path, folder: Path) -> Path:
    folder.mkdir(parents=True)
    commands.run(["tar", "-xf", tar, "-C", folder]).checked()
    return folder


class Bundle:
    def __init__(self, tar: Path, folder: Path) -> None:
        self.folder, self.root = folder, unpack(tar, folder / "rootfs")
        self.process: dict[str, Any] = {
            "user": {"uid": 0, "gid": 0},
            "env": ["PATH=/bin"],
            "cwd": "/",
            "capabilities": {},
        }
        self.linux: dict[str, Any] = {"namespaces": [{"type": kind} for kind in NAMESPACES]}
        self.config: dict[str, Any] = {
            "ociVersion": "1.0.2",
            "process": self.process,
            "root": {"path": "rootfs"},
            "hostname": "box",
            "mounts": [
                {"destination": "/proc", "type": "proc", "source": "proc"},
                {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
                {"destination": "/dev/pts", "type": "devpts", "options": ["ptmxmode=0666"]},
            ],
            "linux": self.linux,
        }

    def of(self, *command: str) -> list[Argument]:
        """Writes config.json, and returns the flags that name the bundle."""
        self.process["args"] = command
        (self.folder / "config.json").write_text(json.dumps(self.config))
        return ["--bundle", self.folder]

    def script(self, text: str) -> list[Argument]:
        return self.of("sh", "-c", text)
