"""What a suite tells the runner."""

import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Protocol

from conformance import SOURCES
from support.archives import Files
from support.commands import Result

# Goes before a command that is not to run as root.
NOBODY = ["setpriv", "--reuid", "nobody", "--regid", "nogroup", "--clear-groups"]


class Outcome(Enum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    # The runner's word for a case that only the other side reported.
    MISSING = "missing"


Outcomes = Mapping[str, Outcome]

MOUNT_POINT = "/mnt"


class Mount(Enum):
    """What is new and empty at `MOUNT_POINT`. On Linux either is a host folder, as with Docker."""

    VOLUME = "volume"
    FOLDER = "folder"


@dataclass(frozen=True)
class Group:
    """One command, which gets a container of its own on each side.

    It runs as root in `/`, below a process 1 that reaps orphans, and reads `/dev/null`.
    """

    name: str
    command: Sequence[str]
    # Unpacked over the image first. The paths are relative to the root.
    files: Files = field(default_factory=dict)
    # Seconds, which only a hang should reach, even under emulation.
    timeout: int = 600
    # More options for `bulkhead run`.
    flags: Sequence[str] = ()
    # False for a single case that needs those flags, or could harm the host. It must simply pass.
    on_linux: bool = True
    mount: Mount | None = None


class Reference(Protocol):
    def run(self, group: Group, log: Path) -> Result: ...


class Subject(Protocol):
    def run(self, group: Group, log: Path) -> tuple[Result, bool]:
        """Also says whether the node survived."""


def by_exit_status(group: Group, result: Result) -> Outcomes:
    """For a group that is a single case."""
    return {group.name: Outcome.PASSED if result.code == 0 else Outcome.FAILED}


def whole_group(group: Group, cases: Sequence[str]) -> Group:
    return group


def no_refusals(result: Result) -> Mapping[str, str]:
    return {}


@dataclass(frozen=True)
class Suite:
    # Called only if the suite is to run, so it may build things.
    groups: Callable[[], Sequence[Group]]
    # Each case's outcome, also from output that a timeout has cut short.
    read: Callable[[Group, Result], Outcomes] = by_exit_status
    # What `--resume` runs for some of a group's cases.
    narrow: Callable[[Group, Sequence[str]], Group] = whole_group
    # The floor: how many of the cases that pass on Linux must pass on Bulkhead.
    least_share: float = 0.0
    least_count: int = 1
    # The script that builds its image.
    image: str = "scripts/conformance-image"
    # Linux's and Bulkhead's, for a suite whose groups do not run in a container of that image.
    sides: tuple[Reference, Subject] | None = None
    # The cases that asked for what Bulkhead refuses by name, with its words. They do not count.
    refusals: Callable[[Result], Mapping[str, str]] = no_refusals
    # A user namespace or sudo will not do.
    needs_root: bool = False


def find_suites() -> dict[str, Suite]:
    names = [each.name for each in pkgutil.iter_modules([str(SOURCES)]) if each.name != "__main__"]
    modules = {name: importlib.import_module(f"conformance.{name}") for name in names}
    return {
        name.replace("_", "-"): module.SUITE
        for name, module in modules.items()
        if hasattr(module, "SUITE")
    }
