"""Running host programs, always under a timeout."""

import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support import TIMEOUT

Argument = str | Path


@dataclass(frozen=True)
class Result:
    """Text holds any bytes, as `os.fsdecode` does."""

    code: int
    out: str = ""
    err: str = ""

    def checked(self) -> str:
        """The output of a command that must have succeeded."""
        if self.code != 0:
            raise AssertionError(f"exit status {self.code}\n{self.out}\n{self.err}")
        return self.out


def run(
    command: Sequence[Argument], stdin: bytes = b"", timeout: float = TIMEOUT, **options: Any
) -> Result:
    done = subprocess.run(command, input=stdin, capture_output=True, timeout=timeout, **options)
    out, err = (stream.decode(errors="surrogateescape") for stream in (done.stdout, done.stderr))
    return Result(done.returncode, out, err)


@contextmanager
def background(command: Sequence[Argument], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """A process with three pipes, killed when the block ends or the timeout passes."""
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, **options) as process:
        watchdog = threading.Timer(TIMEOUT, process.kill)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + TIMEOUT / 2
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting until {what}")
        time.sleep(0.02)


def is_alive(pid: int) -> bool:
    """A zombie counts as dead: in a container there may be nobody to reap it."""
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False
