#!/usr/bin/env python3
"""Prints docs/compatibility.md, from the personality's table of system calls."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

TABLE = Path(__file__).resolve().parent.parent / "compartment/personality/src/table.rs"
ENTRY = re.compile(r' +(\d+) (\w+)( in \w+)?(?:: "(.+)")?,')

PAGE = """\
# Compatibility

<!-- Made by scripts/compatibility.py from compartment/personality/src/table.rs. Edit those. -->

Bulkhead implements {count} of the {total} system calls of x86-64 Linux. Only 64-bit programs run.
A flag that is missing gives the error that Linux gives for one that it does not know.
[Conformance](conformance.md) says how outside suites judge these calls, and
[Caveats](caveats.md#linux) has the differences that belong to no one call.

## Implemented in part

| Call | What is missing |
|---|---|
{partial}

## Implemented

No flag of these is known to be missing.

{whole}

## Not implemented

These fail with `ENOSYS`, as on a Linux built without them. `run --trace` shows each attempt.

| Reason | Calls |
|---|---|
{missing}"""


class Call(NamedTuple):
    name: str
    is_implemented: bool
    note: str | None


def calls() -> list[Call]:
    lines = TABLE.read_text().partition("\ncalls! {\n")[2].splitlines()[:-1]
    found = []
    for line in lines:
        if not (entry := ENTRY.fullmatch(line)):
            raise SystemExit(f"{TABLE.name}: cannot read the entry {line.strip()!r}")
        found.append(Call(entry[2], bool(entry[3]), entry[4]))
    return sorted(found)


def listed(calls: list[Call]) -> str:
    return ", ".join(f"`{call.name}`" for call in calls)


def by_note(calls: list[Call]) -> dict[str, list[Call]]:
    groups = defaultdict(list)
    for call in calls:
        groups[call.note or "Not written"].append(call)
    return groups


def page(calls: list[Call]) -> str:
    implemented = [call for call in calls if call.is_implemented]
    partial = by_note([call for call in implemented if call.note])
    missing = by_note([call for call in calls if not call.is_implemented])
    return PAGE.format(
        count=len(implemented),
        total=len(calls),
        partial="\n".join(f"| {listed(group)} | {note} |" for note, group in partial.items()),
        whole=listed([call for call in implemented if not call.note]).replace(", ", ",\n"),
        missing="\n".join(f"| {why} | {listed(group)} |" for why, group in sorted(missing.items())),
    )


if __name__ == "__main__":
    print(page(calls()))
