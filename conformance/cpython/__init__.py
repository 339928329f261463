"""The modules of CPython's own suite that lean on the operating system."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from conformance.suite import Group, Outcome, Outcomes, Suite
from support.commands import Result

HERE = Path(__file__).parent

# Some cases try every descriptor up to the limit, so the sides must have the same one. The driver
# carries on after the case that crashed it or hung.
RUN = 'ulimit -n 4096; until python3 /driver.py "$@"; do :; done'
REPORT = re.compile(r"^@@ (passed|failed|skipped) (.+)$", re.MULTILINE)


def groups() -> list[Group]:
    files = {"driver.py": (HERE / "driver.py").read_bytes()}
    return [
        Group(module, ["sh", "-c", RUN, "sh", module], files, timeout=5400)
        for module in (HERE / "modules.txt").read_text().split()
    ]


def read(group: Group, result: Result) -> Outcomes:
    """The driver reports each case as failed when it starts, so the last word counts."""
    return {case: Outcome(outcome) for outcome, case in REPORT.findall(result.out)}


def narrow(group: Group, cases: Sequence[str]) -> Group:
    return replace(group, files={**group.files, "cases": "\n".join(cases).encode()})


SUITE = Suite(groups, read, narrow, least_share=0.99)
