"""Stops the virtual machine for a moment, and reads each CPU's stack through QEMU's monitor.

So the node needs no code for it, and code that runs with interrupts off is seen too.
"""

import json
import re
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

KERNEL, COMMON = 0xFFFF_8000_0000_0000, 0x7F80_0000_0000
MOST_FRAMES = 48
REGISTERS = re.compile(r"CPU#(\d+).*?RBP=(\w+).*?RIP=(\w+).*?HLT=(\d)", re.DOTALL)


class Sample(NamedTuple):
    # The innermost comes first. An idle CPU has none.
    addresses: tuple[int, ...]
    # The bytes at the first. They tell the programs apart, which are all linked at one address.
    code: bytes = b""


class Monitor:
    def __init__(self, connection: socket.socket) -> None:
        self._connection, self._lines = connection, connection.makefile()
        self._lines.readline()
        self._ask("qmp_capabilities")

    def _ask(self, command: str, arguments: dict[str, object] | None = None) -> Any:
        request = {"execute": command, "arguments": arguments or {}}
        self._connection.sendall(json.dumps(request).encode())
        for reply in map(json.loads, self._lines):
            if "event" not in reply:
                return reply["return"]
        raise ConnectionError("the node has ended")

    def _say(self, line: str, cpu: int = 0) -> str:
        return str(self._ask("human-monitor-command", {"command-line": line, "cpu-index": cpu}))

    def _words(self, cpu: int, address: int, count: int) -> list[int]:
        """Fewer if they are not mapped."""
        text = self._say(f"x /{count}gx {address:#x}", cpu)
        return [int(word, 16) for word in re.findall(r" 0x(\w{16})", text)]

    def _stack(self, cpu: int, frame: int, place: int) -> Sample:
        # A Linux program may have no frame pointers.
        floor, addresses = KERNEL if place >= KERNEL else COMMON, [place]
        while place >= floor and frame >= floor and len(addresses) < MOST_FRAMES:
            frame, place = [*self._words(cpu, frame, 2), 0, 0][:2]
            # A return address is that of the instruction after the call.
            addresses += [place - 1] if place >= floor else []
        words = self._words(cpu, addresses[0], 4) if COMMON <= addresses[0] < KERNEL else []
        return Sample(tuple(addresses), struct.pack(f"<{len(words)}Q", *words))

    def sample(self) -> list[Sample]:
        self._ask("stop")
        try:
            return [
                Sample(()) if idle == "1" else self._stack(int(cpu), int(frame, 16), int(place, 16))
                for cpu, frame, place, idle in REGISTERS.findall(self._say("info registers -a"))
            ]
        finally:
            self._ask("cont")


@contextmanager
def monitor_of(home: Path) -> Iterator[Monitor]:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(30)
        connection.connect(str(home / "node/qmp.sock"))
        yield Monitor(connection)
