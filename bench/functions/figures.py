"""All that a run found, as it is saved."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bench.functions.series import Series
from bench.functions.workloads import EMPTY, FORK, WORKLOADS
from bench.samples import percentile

VERSION = 1
FILE = "figures.json"


@dataclass
class Figures:
    surroundings: dict[str, object]
    # By measure.
    series: dict[str, list[Series]] = field(default_factory=dict)
    # Bytes. It is None if it was to be measured, and that failed.
    memory: dict[str, int] | None = field(default_factory=dict)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps({"version": VERSION, **asdict(self)}) + "\n")

    @staticmethod
    def load(path: Path) -> "Figures":
        saved = json.loads(path.read_text())
        if not isinstance(saved, dict) or saved.get("version") != VERSION:
            raise ValueError(f"it does not hold figures of functions in version {VERSION}")
        series = {name: [Series(**each) for each in all_] for name, all_ in saved["series"].items()}
        return Figures(saved["surroundings"], series, saved["memory"])

    def find(self, measure: str, workload: str, way: str, at_once: int = 1) -> Series | None:
        for series in self.series.get(measure, []):
            if (series.workload, series.way, series.at_once) == (workload, way, at_once):
                return series
        return None

    def costs(self, measure: str, workload: str, way: str, at_once: int = 1) -> list[int]:
        """The host's clock counts no instructions, so for those Bulkhead's cost is the life."""
        if not (series := self.find(measure, workload, way, at_once)):
            return []
        return series.lives if measure == "instructions" and series.lives else series.times

    def workloads(self, measure: str, at_once: int) -> list[str]:
        taken = {each.workload for each in self.series.get(measure, []) if each.at_once == at_once}
        return [workload.name for workload in WORKLOADS if workload.name in taken]

    def life_and_fork(self, measure: str) -> tuple[list[int], list[int]]:
        template = self.find(measure, EMPTY.name, "template")
        return template.lives if template else [], self.costs(measure, EMPTY.name, FORK)

    def sizes(self) -> dict[str, int]:
        sizes = dict(self.memory or {})
        for measure in self.series:
            if (template := self.find(measure, EMPTY.name, "template")) and template.peaks:
                sizes.setdefault("the peak of an empty call", percentile(template.peaks, 50))
        return sizes

    def faults(self) -> list[str]:
        faults = ["the measure of memory failed"] if self.memory is None else []
        answers = defaultdict(set)
        for measure, taken in self.series.items():
            for series in taken:
                answers[series.workload].update(series.answers)
                if not series.times:
                    faults.append(f"{series} failed ({measure})")
        for name, different in answers.items():
            if len(different) > 1:
                faults.append(f"{name} gave different answers: {' and '.join(sorted(different))}")
        return faults
