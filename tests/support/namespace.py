"""A host of the tests' own: a network namespace that no packet can leave.

Run as a program, this file is the process that holds the namespace. It makes sockets and taps in
there and hands them out, so that the tests' servers can be threads of pytest.
"""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support import CHECKOUT, TIMEOUT, commands
from support.commands import Argument, Result
from support.host_linux import as_root

TUNSETIFF = 0x400454CA
PLAIN_TAP = 0x1002


@dataclass(frozen=True)
class Namespace:
    holder: socket.socket
    # Goes before a command that is to run inside.
    prefix: list[str]
    path: Path

    def run(self, *command: Argument) -> Result:
        return commands.run([*self.prefix, *command])

    def configure(self, *command: str) -> None:
        """Runs a command as the namespace's root."""
        self._ask("run", *command)

    def ip(self, *lines: str) -> None:
        for line in lines:
            self.configure("ip", *line.split())

    def open_tap(self, name: str) -> int:
        return self._ask("tap", name)[0]

    def bind(self, address: str, port: int = 0, kind: int = socket.SOCK_STREAM) -> socket.socket:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        bound = socket.socket(fileno=self._ask("bind", family, kind, address, port)[0])
        bound.settimeout(TIMEOUT)
        return bound

    def _ask(self, *request: object) -> list[int]:
        self.holder.send(json.dumps(request).encode())
        answer, descriptors, _, _ = socket.recv_fds(self.holder, 4096, 1)
        if answer != b"done":
            raise OSError(f"{request}: {answer.decode()}")
        return descriptors


@contextmanager
def private_host(etc: Path) -> Iterator[Namespace]:
    """The files in `etc` hide those of the same name in /etc."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    command = [*as_root(), "unshare", "--net", "--mount", sys.executable, "-B", "-m", __name__]
    # The holder ends when our end is closed.
    with subprocess.Popen(command, stdin=theirs.fileno(), cwd=CHECKOUT / "tests"), ours:
        theirs.close()
        ours.settimeout(TIMEOUT)
        pid = int(ours.recv(16))
        namespace = Namespace(ours, _way_in(pid), Path(f"/proc/{pid}/ns/net"))
        for file in etc.iterdir():
            namespace.configure("mount", "--bind", str(file), f"/etc/{file.name}")
        namespace.ip("link set lo up")
        yield namespace


def _way_in(pid: int) -> list[str]:
    enter = ["nsenter", f"--target={pid}", "--net", "--mount"]
    match as_root():
        case ["unshare", *_]:
            return [*enter, "--user", "--preserve-credentials"]
        case ["sudo", *_] as sudo:
            return [*sudo, "--preserve-env", *enter, f"-S{os.getuid()}", f"-G{os.getgid()}"]
    return enter


def _obey(request: list[Any]) -> list[int]:
    match request:
        case ["bind", family, kind, address, port]:
            with socket.socket(family, kind) as new:
                new.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, kind == socket.SOCK_STREAM)
                new.bind((address, port))
                return [new.detach()]
        case ["tap", name]:
            tap = os.open("/dev/net/tun", os.O_RDWR)
            fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", name.encode(), PLAIN_TAP))
            return [tap]
        case ["run", *command]:
            commands.run(command).checked()
    return []


def _hold(tests: socket.socket) -> None:
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    tests.send(str(os.getpid()).encode())
    while request := tests.recv(4096):
        try:
            descriptors = _obey(json.loads(request))
        except (OSError, AssertionError) as error:
            tests.send(str(error).encode())
        else:
            socket.send_fds(tests, [b"done"], descriptors)
            for descriptor in descriptors:
                os.close(descriptor)


if __name__ == "__main__":
    _hold(socket.socket(fileno=0))
