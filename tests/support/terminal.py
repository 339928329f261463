"""Runs a command on a real pseudo-terminal of the host, as a user would."""

import fcntl
import os
import select
import struct
import subprocess
import termios
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from support import TIMEOUT
from support.commands import Argument


class Terminal:
    process: subprocess.Popen[bytes]

    def __init__(self) -> None:
        self.keyboard, self.device = os.openpty()
        self.first_modes = self.modes()
        self._unread = b""
        self.resize(24, 80)

    def modes(self) -> list[Any]:
        return termios.tcgetattr(self.device)

    def resize(self, rows: int, columns: int) -> None:
        fcntl.ioctl(self.keyboard, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys: str) -> None:
        os.write(self.keyboard, keys.encode())

    def expect(self, text: str) -> str:
        """Reads up to the end of `text`, and returns what came before it."""
        while text.encode() not in self._unread:
            if not select.select([self.keyboard], [], [], TIMEOUT / 2)[0]:
                raise TimeoutError(f"{text!r} never followed {self._unread!r}")
            self._unread += os.read(self.keyboard, 4096)
        before, _, self._unread = self._unread.partition(text.encode())
        return before.decode(errors="replace")

    def wait(self) -> int:
        return self.process.wait(TIMEOUT)


@contextmanager
def on_terminal(command: Sequence[Argument], **options: Any) -> Iterator[Terminal]:
    terminal = Terminal()
    options |= dict.fromkeys(("stdin", "stdout", "stderr"), terminal.device)
    with subprocess.Popen(["setsid", "--ctty", *command], **options) as terminal.process:
        try:
            yield terminal
        finally:
            terminal.process.kill()
            os.close(terminal.keyboard)
            os.close(terminal.device)
