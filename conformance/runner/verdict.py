"""What the comparisons of one suite come to."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from conformance.runner.comparison import Comparison
from conformance.runner.failures import FILE, Case
from conformance.suite import Outcome, Suite


@dataclass(frozen=True)
class Verdict:
    name: str
    suite: Suite
    groups: Sequence[Comparison]
    # Whether all of the suite's groups ran. The floor is for the whole.
    whole: bool

    def counts(self) -> tuple[int, int]:
        """How many cases pass on both sides, and how many on Linux."""
        expected = sum(len(group.expected()) for group in self.groups)
        return expected - sum(len(group.failed()) for group in self.groups), expected

    def summary(self) -> str:
        passed, expected = self.counts()
        line = f"{self.name}: {passed} of the {expected} cases that pass on Linux"
        if refused := sum(len(group.refused()) for group in self.groups):
            line += f" and are not among the {refused} that Bulkhead refuses by name"
        line += f" ({passed / max(expected, 1):.2%})"
        if retried := sum(len(group.retried) for group in self.groups):
            line += f", {retried} of them not at the first try"
        return line

    def explanations(self, known: Mapping[Case, str]) -> Iterator[str]:
        """Why each case did not pass, where that is no problem."""
        for group in self.groups:
            for name in group.refused():
                yield f"{group.case(name)}: refused: {group.refusals[name]}"
            for case in map(group.case, group.failed()):
                if case in known:
                    yield f"{case}: a known failure: {known[case]}"

    def problems(self, known: Collection[Case]) -> Iterator[str]:
        for group in self.groups:
            yield from (f"{self.name}:{group.group}: {each}" for each in group.accidents)
            for name in group.failed():
                if group.case(name) not in known:
                    yield f"{group.case(name)}: {group.outcome(name).value}"

        groups = {group.group: group for group in self.groups}
        for case in (case for case in known if case.suite == self.name):
            ran = groups.get(case.group)
            if ran and ran.outcome(case.name) is Outcome.PASSED:
                yield f"{case}: passes, so remove it from {FILE.name}"
            elif case.name not in ran.linux if ran else self.whole:
                yield f"{case}: no such case, so remove it from {FILE.name}"

        passed, expected = self.counts()
        floor = max(self.suite.least_count, self.suite.least_share * expected)
        if self.whole and passed < floor:
            yield f"{self.name}: {passed} cases pass, and its floor is {floor:g}"
