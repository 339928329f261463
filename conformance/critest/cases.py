"""critest's cases, as its reports in JSON give them. A group is one of its headings."""

import json
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from conformance.suite import Group, Outcome, Outcomes
from support import commands
from support.commands import Result
from support.pod_images import built

OUTCOMES = {"passed": Outcome.PASSED, "skipped": Outcome.SKIPPED, "pending": Outcome.SKIPPED}

# containerd puts the first words before an error of the shim's, whose refusals all have the last.
REFUSAL = re.compile(r"failed to create shim task: (.*? (?:is|are) not supported)")


@dataclass(frozen=True)
class Spec:
    group: str
    name: str
    # What `--ginkgo.focus` is matched with.
    text: str
    outcome: Outcome
    failure: str


def specs(report: str) -> Iterator[Spec]:
    for spec in json.loads(report)[0]["SpecReports"] if report else []:
        if spec["LeafNodeType"] == "It" and not spec["LeafNodeText"].startswith("benchmark"):
            texts = [*spec["ContainerHierarchyTexts"], spec["LeafNodeText"]]
            heading, *rest = (re.sub(r"\[.*?]", "", text).strip() for text in texts)
            yield Spec(
                heading.lower().replace(" ", "-"),
                ": ".join(re.sub("^(runtime )?should ", "", text) for text in rest),
                " ".join(texts),
                OUTCOMES.get(spec["State"], Outcome.FAILED),
                spec.get("Failure", {}).get("Message", ""),
            )


def listed() -> list[Spec]:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        flags = ["--ginkgo.dry-run", f"--ginkgo.json-report={report}"]
        commands.run([built("cri-tools") / "critest", *flags]).checked()
        return list(specs(report.read_text()))


def command_for(chosen: Sequence[Spec]) -> list[str]:
    focus = sorted(f"--ginkgo.focus={re.escape(spec.text)}$" for spec in chosen)
    # The seed fixes the order of the cases.
    return [str(built("cri-tools") / "critest"), "--ginkgo.no-color", "--ginkgo.seed=1", *focus]


def groups() -> list[Group]:
    found: dict[str, list[Spec]] = {}
    for spec in listed():
        found.setdefault(spec.group, []).append(spec)
    # The longest go first, so that the jobs end together.
    names = sorted(found, key=lambda name: (-len(found[name]), name))
    return [Group(name, command_for(found[name]), timeout=900) for name in names]


def narrow(group: Group, cases: Sequence[str]) -> Group:
    chosen = [spec for spec in listed() if spec.group == group.name and spec.name in cases]
    return replace(group, command=command_for(chosen))


def read(group: Group, result: Result) -> Outcomes:
    return {spec.name: spec.outcome for spec in specs(result.out) if spec.group == group.name}


def refusals(result: Result) -> dict[str, str]:
    found = ((spec.name, REFUSAL.search(spec.failure)) for spec in specs(result.out))
    return {name: refusal[1].replace("\\", "") for name, refusal in found if refusal}
