"""All that a run found, but for the functions' series, as it is saved."""

import json
import math
import statistics
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from bench.samples import Samples, ratio

VERSION = 1
FILE = "rows.json"
WALL, INSTRUCTIONS = MEASURES = ("wall", "instructions")
BULKHEAD, LINUX = SIDES = ("bulkhead", "linux")


@dataclass(frozen=True)
class Finding:
    """A figure that has no peer, and the bounds that it should keep."""

    text: str
    value: float
    least: float = 0
    most: float | None = None

    @property
    def is_met(self) -> bool:
        return self.least <= self.value <= (math.inf if self.most is None else self.most)


@dataclass
class Results:
    surroundings: dict[str, Any]
    # Everything was asked for, with the usual options, and the run came to its end.
    is_whole: bool = False
    # By measure, side and row.
    samples: dict[str, dict[str, dict[str, Samples]]] = field(default_factory=dict)
    # By measure and experiment.
    findings: dict[str, dict[str, list[Finding]]] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)

    def add(self, measure: str, side: str, taken: Mapping[str, Samples]) -> None:
        by_row = self.samples.setdefault(measure, {}).setdefault(side, {})
        for row, samples in taken.items():
            by_row.setdefault(row, []).extend(samples)
            if not samples:
                self.faults.append(f"{row} failed on {side} ({measure})")

    def of(self, measure: str, side: str, row: str) -> Samples:
        return self.samples.get(measure, {}).get(side, {}).get(row, [])

    def ratio(self, measure: str, row: str, peer: str | None = None) -> float | None:
        """Bulkhead's cost over Linux's. `peer` names another of Linux's rows."""
        return ratio(self.of(measure, BULKHEAD, row), self.of(measure, LINUX, peer or row))

    def save(self, folder: Path) -> None:
        (folder / FILE).write_text(json.dumps({"version": VERSION, **asdict(self)}) + "\n")

    @staticmethod
    def load(folder: Path) -> "Results":
        saved = json.loads((folder / FILE).read_text())
        if not isinstance(saved, dict) or saved.pop("version", None) != VERSION:
            raise ValueError(f"{FILE} does not hold results in version {VERSION}")
        for by_experiment in saved["findings"].values():
            for name, found in by_experiment.items():
                by_experiment[name] = [Finding(**each) for each in found]
        return Results(**saved)


def geometric_mean(ratios: Iterable[float | None]) -> float | None:
    """There is none unless every ratio was measured."""
    listed = list(ratios)
    known = [each for each in listed if each is not None]
    return statistics.geometric_mean(known) if known == listed else None
