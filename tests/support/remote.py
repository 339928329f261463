"""A compartment whose first process is a Python that runs what the test tells it, step by step."""

import ast
import errno
import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from support.commands import Argument, Result
from support.node import Bulkhead

OBEY = r"""
import fcntl, mmap, os, sys
def read(path):
    with open(path, "rb") as file: return file.read()
def write(path, data, mode="wb"):
    with open(path, mode) as file: file.write(data)
def opened(path, flags=os.O_RDWR): return os.open(path, flags)
for source in map(eval, sys.stdin):
    try: code = compile(source, "test", "eval")
    except SyntaxError: code = source
    try: print(ascii((0, eval(code) if code is not source else exec(code))), flush=True)
    except OSError as error: print((error.errno, None), flush=True)
"""


@dataclass
class Remote:
    process: subprocess.Popen[bytes]

    def __call__(self, source: str) -> Any:
        """Runs statements, or returns the value of an expression."""
        self.tell(source)
        return self.answer()

    def error(self, source: str) -> str | None:
        try:
            self(source)
        except OSError as error:
            return errno.errorcode[error.errno or 0]
        return None

    def tell(self, source: str) -> None:
        assert self.process.stdin
        self.process.stdin.write(f"{json.dumps(source)}\n".encode())
        self.process.stdin.flush()

    def answer(self) -> Any:
        assert self.process.stdout
        line = self.process.stdout.readline()
        assert line, self.process.communicate()
        number, value = ast.literal_eval(line.decode())
        if number:
            raise OSError(number, errno.errorcode[number])
        return value

    def end(self) -> Result:
        out, err = self.process.communicate()
        return Result(self.process.returncode, out.decode(), err.decode())


@contextmanager
def remote(node: Bulkhead, *flags: Argument) -> Iterator[Remote]:
    python = ["debian", "python3", "-IS", "-c", OBEY]
    with node.background("run", "--rm", "-i", *flags, *python) as process:
        box = Remote(process)
        box("None")
        yield box
        if process.returncode is None:
            assert (ending := box.end()) == Result(0), ending
