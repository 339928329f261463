"""Runs a command on the host's Linux, in the same files that a compartment gets."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from support import TIMEOUT, commands
from support.commands import Argument, Result


@cache
def as_root() -> list[str]:
    """A prefix that makes a command root, with other users to change to."""
    if os.geteuid() == 0:
        return []
    for prefix in (["unshare", "--map-root-user", "--map-auto"], ["sudo", "--non-interactive"]):
        if commands.run(["env", *prefix, "unshare", "--mount", "true"]).code == 0:
            return prefix
    raise RuntimeError(
        "comparing with Linux needs root, a user namespace with a range in /etc/subuid, or sudo "
        "without a password"
    )


@dataclass(frozen=True)
class HostLinux:
    root: Path

    def run(self, *command: Argument, stdin: bytes = b"") -> Result:
        # This timeout can end what sudo started; ours could not.
        limit = ["timeout", "--signal=KILL", str(TIMEOUT - 5)]
        namespaces = ["unshare", "--mount", "--net", "--pid", "--fork", "--kill-child"]
        enter = Path(__file__).with_name("enter-root")
        return commands.run([*as_root(), *limit, *namespaces, enter, self.root, *command], stdin)


@contextmanager
def unpacked(archive: Path, root: Path) -> Iterator[HostLinux]:
    root.mkdir()
    try:
        unpack = ["tar", "--extract", "--numeric-owner", "--exclude=./dev/*"]
        commands.run([*as_root(), *unpack, "--file", archive, "--directory", root]).checked()
        yield HostLinux(root)
    finally:
        commands.run([*as_root(), "rm", "-rf", "--one-file-system", root]).checked()
