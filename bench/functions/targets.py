"""What functions are meant to achieve. Each target compares medians."""

from dataclasses import dataclass

from bench.functions.figures import Figures
from bench.functions.memory import IDLE_CLONE
from bench.functions.workloads import BURST, EMPTY, WORKLOADS
from bench.samples import ratio

TIMES_FASTER = 25
CLONE_SIZE = 1 << 20


@dataclass(frozen=True)
class Target:
    claim: str
    finding: str = ""
    verdict: str = "not measured"


def _judged(claim: str, finding: str, is_met: bool) -> Target:
    return Target(claim, finding, "met" if is_met else "**short**")


def over_crun(figures: Figures, measure: str, name: str, way: str, at_once: int) -> float | None:
    return ratio(*(figures.costs(measure, name, each, at_once) for each in (way, "crun")))


def _cold(figures: Figures, measure: str, at_once: int, how: str) -> Target:
    claim = f"With --cold, no workload is slower than crun: {how}"
    found = {
        each.name: over_crun(figures, measure, each.name, "cold", at_once) for each in WORKLOADS
    }
    if not (ratios := {name: value for name, value in found.items() if value is not None}):
        return Target(claim)
    worst = max(ratios, key=ratios.__getitem__)
    finding = f"at worst {ratios[worst]:.2f}, for {worst}"
    if len(ratios) < len(found) and ratios[worst] <= 1:
        return Target(claim, finding, f"met by the {len(ratios)} measured")
    return _judged(claim, finding, ratios[worst] <= 1)


def _template(figures: Figures, at_once: int, how: str) -> Target:
    claim = f"From a template, the empty function is {TIMES_FASTER} times faster than crun: {how}"
    if (found := over_crun(figures, "wall", EMPTY.name, "template", at_once)) is None:
        return Target(claim)
    return _judged(claim, f"{1 / found:.1f} times", 1 / found >= TIMES_FASTER)


def _fork(figures: Figures, measure: str, how: str) -> Target:
    claim = f"In the node, it is no slower than a warm Python's fork: {how}"
    if (found := ratio(*figures.life_and_fork(measure))) is None:
        return Target(claim)
    return _judged(claim, f"{found:.2f}", found <= 1)


def _memory(figures: Figures) -> Target:
    claim = f"An idle clone of a Python costs at most {CLONE_SIZE >> 20} MiB"
    if (size := figures.sizes().get(IDLE_CLONE)) is None:
        return Target(claim)
    return _judged(claim, f"{size / 1024:.0f} KiB", size <= CLONE_SIZE)


def judge(figures: Figures) -> list[Target]:
    return [
        _cold(figures, "wall", 1, "one at a time"),
        _cold(figures, "wall", BURST, "in bursts"),
        _cold(figures, "instructions", 1, "instructions"),
        _template(figures, 1, "one at a time"),
        _template(figures, BURST, "in bursts"),
        _fork(figures, "wall", "wall time"),
        _fork(figures, "instructions", "instructions"),
        _memory(figures),
    ]
