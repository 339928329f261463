"""One group on both sides, case by case."""

import json
import time
from collections.abc import Container
from dataclasses import dataclass, field
from pathlib import Path

from conformance import OUTPUT
from conformance.runner import container
from conformance.runner.failures import Case
from conformance.suite import Group, Outcome, Outcomes, Reference, Subject, Suite


@dataclass
class Comparison:
    suite: str
    group: str
    linux: Outcomes
    bulkhead: dict[str, Outcome] = field(default_factory=dict)
    # The cases that passed only when the run was resumed.
    retried: list[str] = field(default_factory=list)
    # What fails the run whatever the cases did.
    accidents: list[str] = field(default_factory=list)
    seconds: float = 0.0
    # The words with which Bulkhead refused each of these cases.
    refusals: dict[str, str] = field(default_factory=dict)

    def case(self, name: str) -> Case:
        return Case(self.suite, self.group, name)

    def outcome(self, name: str) -> Outcome:
        return self.bulkhead.get(name, Outcome.MISSING)

    def passed_on_linux(self) -> list[str]:
        return [name for name, outcome in self.linux.items() if outcome is Outcome.PASSED]

    def refused(self) -> list[str]:
        return [name for name in self.passed_on_linux() if name in self.refusals]

    def expected(self) -> list[str]:
        return [name for name in self.passed_on_linux() if name not in self.refusals]

    def failed(self) -> list[str]:
        return [name for name in self.expected() if self.outcome(name) is not Outcome.PASSED]

    def path(self, suffix: str) -> Path:
        return OUTPUT / self.suite / f"{self.group}.{suffix}"

    def save(self) -> None:
        text = json.dumps(vars(self), indent=1, default=lambda outcome: outcome.value)
        self.path("json").write_text(text + "\n")

    def restore(self) -> bool:
        """Takes Bulkhead's outcomes from the last run, unless there was none or it went wrong."""
        if not self.path("json").exists():
            return False
        saved = json.loads(self.path("json").read_text())
        if saved["accidents"]:
            return False
        self.bulkhead = {name: Outcome(value) for name, value in saved["bulkhead"].items()}
        self.retried, self.seconds = saved["retried"], saved["seconds"]
        self.refusals = saved.get("refusals", {})
        return True


@dataclass(frozen=True)
class Comparer:
    linux: Reference
    bulkhead: Subject
    known: Container[Case]
    resume: bool

    def compare(self, name: str, suite: Suite, group: Group) -> Comparison:
        found = Comparison(name, group.name, {group.name: Outcome.PASSED})
        if group.on_linux:
            reference = self.linux.run(group, found.path("linux"))
            found.linux = suite.read(group, reference)
            if reference.code == container.KILLED or not found.linux:
                found.accidents.append("it did not run to its end on Linux")

        if not (self.resume and found.restore()):
            start = time.monotonic()
            found.bulkhead = dict(self.attempt(found, suite, group, "bulkhead"))
            found.seconds = round(time.monotonic() - start, 1)
        elif again := [case for case in found.failed() if found.case(case) not in self.known]:
            outcomes = self.attempt(found, suite, suite.narrow(group, again), "retry")
            found.bulkhead |= {case: outcomes[case] for case in again if case in outcomes}
            found.retried += [case for case in again if found.outcome(case) is Outcome.PASSED]
        found.save()
        return found

    def attempt(self, found: Comparison, suite: Suite, group: Group, log: str) -> Outcomes:
        result, survived = self.bulkhead.run(group, found.path(log))
        if not survived:
            found.accidents.append("the node did not survive")
        found.refusals |= suite.refusals(result)
        return suite.read(group, result)
