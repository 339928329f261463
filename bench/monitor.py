"""A client of QEMU's monitor."""

import json
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


class Monitor:
    def __init__(self, connection: socket.socket) -> None:
        self._connection, self._lines = connection, connection.makefile()
        self._lines.readline()
        self.ask("qmp_capabilities")

    def ask(self, command: str, arguments: dict[str, object] | None = None) -> Any:
        request = {"execute": command, "arguments": arguments or {}}
        self._connection.sendall(json.dumps(request).encode())
        for reply in map(json.loads, self._lines):
            if "event" not in reply:
                return reply["return"]
        raise ConnectionError("QEMU has ended")

    def say(self, line: str, cpu: int = 0) -> str:
        return str(self.ask("human-monitor-command", {"command-line": line, "cpu-index": cpu}))


@contextmanager
def monitor_at(path: Path) -> Iterator[Monitor]:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(30)
        connection.connect(str(path))
        yield Monitor(connection)
