"""Reads failures.txt. As a program, checks against Git's history that the file has only shrunk."""

import sys
from dataclasses import dataclass
from typing import NamedTuple

from conformance import SOURCES
from support import commands

FILE = SOURCES / "failures.txt"
COMPLETE = "complete:"


class Case(NamedTuple):
    suite: str
    group: str
    name: str

    def __str__(self) -> str:
        return f"{self.suite}:{self.group} {self.name}"


@dataclass(frozen=True)
class Failures:
    reasons: dict[Case, str]
    # The suites that may get no further entries.
    complete: set[str]


def parse(text: str) -> Failures:
    failures = Failures({}, set())
    for line in map(str.strip, text.splitlines()):
        if line.startswith(COMPLETE):
            failures.complete.update(line.removeprefix(COMPLETE).split())
        elif line and not line.startswith("#"):
            entry, _, reason = line.partition(" # ")
            place, _, name = entry.strip().partition(" ")
            suite, _, group = place.partition(":")
            if not (group and name and reason):
                sys.exit(f"{FILE.name}: expected `SUITE:GROUP CASE # REASON`, and found: {line}")
            failures.reasons[Case(suite, group, name)] = reason
    return failures


def current() -> Failures:
    return parse(FILE.read_text())


def history() -> dict[str, Failures]:
    """Each committed version. A shallow clone has fewer, and a tree without Git has none."""
    git = ["git", "-C", str(SOURCES)]
    log = commands.run(["env", *git, "log", "--format=%h", "--diff-filter=AM", "--", FILE.name])
    return {
        commit: parse(commands.run([*git, "show", f"{commit}:./{FILE.name}"]).checked())
        for commit in log.out.split()
    }


def additions(now: Failures, earlier: Failures) -> list[Case]:
    new = now.reasons.keys() - earlier.reasons.keys()
    return sorted(case for case in new if case.suite in earlier.complete)


def main() -> None:
    now = current()
    for commit, earlier in history().items():
        if added := additions(now, earlier):
            lines = "".join(f"\n  {case}" for case in added)
            sys.exit(f"{FILE.name} can only shrink, and {commit} did not list these:{lines}")


if __name__ == "__main__":
    main()
