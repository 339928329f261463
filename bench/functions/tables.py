"""The tables of the function rows."""

from bench.functions import targets
from bench.functions.figures import Figures
from bench.functions.workloads import BURST, WAYS
from bench.markdown import joined, show_time, table
from bench.samples import percentile, ratio


def _cell(measure: str, samples: list[int]) -> str:
    if not samples:
        return ""
    if measure == "instructions":
        return f"{percentile(samples, 50):,}"
    median, tail = (show_time(percentile(samples, percent)) for percent in (50, 99))
    return f"{median} / {tail} ({len(samples)})"


def _ratio(value: float | None) -> str:
    return "" if value is None else f"{value:#.2g}"


def calls(figures: Figures, title: str, measure: str, at_once: int) -> str:
    ways, ours = [*WAYS["bulkhead"], *WAYS["linux"]], WAYS["bulkhead"]
    lines = [[title, *ways, *(f"{way} / crun" for way in ours)]]
    for name in figures.workloads(measure, at_once):
        cells = [_cell(measure, figures.costs(measure, name, way, at_once)) for way in ways]
        ratios = [_ratio(targets.over_crun(figures, measure, name, way, at_once)) for way in ours]
        lines.append([name, *cells, *ratios])
    return table(lines)


def fork(figures: Figures) -> str:
    lines = [["The empty function", "A clone's life", "Linux's fork, call and exit", "Ratio"]]
    for title, measure in [("Wall time", "wall"), ("Instructions", "instructions")]:
        if any(both := figures.life_and_fork(measure)):
            cells = [_cell(measure, samples) for samples in both]
            lines.append([title, *cells, _ratio(ratio(*both))])
    return table(lines)


def memory(figures: Figures) -> str:
    lines = [[name, f"{size / 1024:.0f} KiB"] for name, size in figures.sizes().items()]
    return table([["The node's memory for", "Each"], *lines])


def verdicts(figures: Figures) -> str:
    lines = [[each.claim, each.finding, each.verdict] for each in targets.judge(figures)]
    return table([["Target", "Found", "Verdict"], *lines])


def series(figures: Figures) -> str:
    return joined(
        calls(figures, "One at a time", "wall", 1),
        calls(figures, f"Bursts of {BURST}", "wall", BURST),
        calls(figures, "Instructions", "instructions", 1),
    )


def clones(figures: Figures) -> str:
    return joined(fork(figures), memory(figures))
