"""The `bulkhead` command, bound to a temporary home."""

import atexit
import json
import os
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from support import CHECKOUT, TIMEOUT, commands
from support.commands import Argument, Result
from support.terminal import Terminal, on_terminal

TARGET = CHECKOUT / os.environ.get("CARGO_TARGET_DIR", "target")
BINARY = CHECKOUT / os.environ.get("BULKHEAD_BINARY", TARGET / "release/bulkhead")

# It never listens, so its port refuses every connection, and nobody else can take it.
_CLOSED = socket.socket()
_CLOSED.bind(("127.0.0.1", 0))
atexit.register(_CLOSED.close)
CLOSED_PORT = f"127.0.0.1:{_CLOSED.getsockname()[1]}"

# `run` pulls an image that it lacks, and no test may reach a registry beyond loopback.
NO_REGISTRIES = {
    **dict.fromkeys(["HTTPS_PROXY", "HTTP_PROXY"], f"http://{CLOSED_PORT}"),
    **dict.fromkeys(["NO_PROXY", "no_proxy", "BULKHEAD_INSECURE_REGISTRIES"], ""),
}


@dataclass
class Bulkhead:
    home: Path
    binary: Path = BINARY
    environment: dict[str, str] = field(default_factory=dict)
    user: int | None = None
    prefix: Sequence[str] = ()

    def __call__(self, *arguments: Argument, stdin: bytes = b"") -> Result:
        return commands.run(self._command(arguments), stdin, **self._options())

    def background(self, *arguments: Argument) -> AbstractContextManager[subprocess.Popen[bytes]]:
        return commands.background(self._command(arguments), **self._options())

    def run(self, *arguments: Argument, stdin: bytes = b"") -> Result:
        return self("run", "--rm", *arguments, stdin=stdin)

    def status(self) -> Any:
        return json.loads(self("node", "status", "--format", "json").checked())

    def detach(self, script: str, *flags: Argument, image: str = "busybox") -> str:
        """Runs a shell script in the background, and returns its compartment's ID."""
        return self("run", "-d", *flags, image, "sh", "-c", script).checked().strip()

    def await_log(self, compartment: str, text: str) -> None:
        commands.wait_until(lambda: text in self("logs", compartment).out, f"it logs {text!r}")

    def inspect(self, compartment: str) -> Any:
        return json.loads(self("inspect", compartment).checked())[0]

    def ending(self, compartment: str) -> tuple[str, int, str | None]:
        state = self.inspect(compartment)["State"]
        return state["Status"], state["ExitCode"], state["Cause"]

    def rows(self, *arguments: Argument) -> list[Any]:
        return list(map(json.loads, self(*arguments, "--format", "json").checked().splitlines()))

    def terminal(self, *arguments: Argument) -> AbstractContextManager[Terminal]:
        return on_terminal(self._command(arguments), **self._options())

    def idle_free_memory(self) -> int:
        commands.wait_until(lambda: self.status()["compartments"] == 0, "the node is idle")
        return int(self.status()["memory_free"])

    def logs(self) -> str:
        return self("node", "logs").out

    def qmp(self, command: str, arguments: dict[str, Any] | None = None) -> Any:
        """Acts on the virtual machine from outside, as a suspend or a hardware fault would."""
        with socket.socket(socket.AF_UNIX) as monitor:
            monitor.settimeout(TIMEOUT)
            monitor.connect(str(self.home / "node/qmp.sock"))
            with monitor.makefile() as lines:
                replies = (reply for reply in map(json.loads, lines) if "event" not in reply)
                next(replies)
                for name, given in [("qmp_capabilities", {}), (command, arguments or {})]:
                    monitor.sendall(json.dumps({"execute": name, "arguments": given}).encode())
                    # A command that ends the node may end it before the reply.
                    reply: dict[str, object] = next(replies, {})
                    if "error" in reply:
                        raise RuntimeError(f"QEMU refused {name}: {reply}")
                return reply.get("return")

    def _command(self, arguments: Sequence[Argument]) -> list[Argument]:
        return [*self.prefix, self.binary, *arguments]

    def _options(self) -> dict[str, Any]:
        folders = {"BULKHEAD_HOME": str(self.home), "DOCKER_CONFIG": str(self.home / "docker")}
        environment = os.environ | NO_REGISTRIES | folders | self.environment
        options: dict[str, Any] = {"env": environment, "cwd": self.home}
        if self.user is not None:
            options |= {"user": self.user, "group": self.user, "extra_groups": []}
        return options


@contextmanager
def temporary_bulkhead(prefix: Sequence[str] = ()) -> Iterator[Bulkhead]:
    # pytest's own temporary paths are too long for a socket's address.
    with tempfile.TemporaryDirectory(prefix="bulkhead-") as home:
        bulkhead = Bulkhead(Path(home), prefix=prefix)
        try:
            yield bulkhead
        finally:
            bulkhead("node", "stop").checked()
