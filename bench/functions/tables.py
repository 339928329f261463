"""The figures as Markdown tables, which are also fit for a terminal."""

from collections.abc import Sequence

from bench.functions import targets
from bench.functions.figures import Figures
from bench.functions.series import percentile
from bench.functions.workloads import BURST, WAYS
from bench.report import show_time


def _table(lines: Sequence[Sequence[str]]) -> str:
    """The first line is the heading. With no other, there is no table."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]

    def format_line(line: Sequence[str]) -> str:
        cells = [line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]
        return f"| {' | '.join(cells)} |\n"

    return "".join(map(format_line, [lines[0], rule, *lines[1:]])) if lines[1:] else ""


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
    return _table(lines)


def fork(figures: Figures) -> str:
    lines = [["The empty function", "A clone's life", "Linux's fork, call and exit", "Ratio"]]
    for title, measure in [("Wall time", "wall"), ("Instructions", "instructions")]:
        if any(both := figures.life_and_fork(measure)):
            cells = [_cell(measure, samples) for samples in both]
            lines.append([title, *cells, _ratio(targets.ratio(*both))])
    return _table(lines)


def memory(figures: Figures) -> str:
    lines = [[name, f"{size / 1024:.0f} KiB"] for name, size in figures.sizes().items()]
    return _table([["The node's memory for", "Each"], *lines])


def verdicts(figures: Figures) -> str:
    lines = [[each.claim, each.finding, each.verdict] for each in targets.judge(figures)]
    return _table([["Target", "Found", "Verdict"], *lines])


def everything(figures: Figures) -> list[str]:
    return [
        calls(figures, "One at a time", "wall", 1),
        calls(figures, f"Bursts of {BURST}", "wall", BURST),
        calls(figures, "Instructions", "instructions", 1),
        fork(figures),
        memory(figures),
        verdicts(figures),
    ]
