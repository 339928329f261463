"""Draws a run's charts."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from bench import rows
from bench.functions import plots
from bench.functions.figures import Figures
from bench.markdown import show_ratio
from bench.report import derived
from bench.results import INSTRUCTIONS, WALL, Results

# Text stays text, and the same figures give the same file.
SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "bulkhead", "font.size": 9}
STYLES = {WALL: ("Wall time", "#0b5394"), INSTRUCTIONS: ("Instructions", "#56b4e9")}
HEADLINES = {
    "Start and end, against crun": "empty_vs_crun",
    "Start and end, against a bare process": "empty_vs_process",
    "Make a file, against overlayfs": "fs_mark",
    "A request to Redis, against runc": "redis",
    "A C build, against crun": "c_build_vs_crun",
    "A request to nginx, against runc": "nginx",
    "Read 1 MiB of a volume, against ext4": "fio_read",
}


def _headlines(results: Results, measure: str) -> dict[str, float | None]:
    return {
        **{title: results.ratio(measure, row) for title, row in HEADLINES.items()},
        "System calls as root (mean of 13)": derived.mean(results, rows.OSBENCH, measure),
        "System calls as another user": derived.mean(results, rows.GUARDED, measure, rows.OSBENCH),
    }


def _ratios(results: Results) -> Figure:
    figure = Figure((7.5, 3.3), layout="constrained")
    axes, by_wall = figure.subplots(), _headlines(results, WALL)
    titles = sorted(by_wall, key=lambda title: by_wall[title] or 0)
    for shift, (measure, (label, colour)) in zip((-0.2, 0.2), STYLES.items(), strict=True):
        found = _headlines(results, measure)
        known = [(place + shift, it) for place, title in enumerate(titles) if (it := found[title])]
        heights, values = [place for place, _ in known], [value for _, value in known]
        bars = axes.barh(heights, [it - 1 for it in values], 0.38, 1, color=colour, label=label)
        axes.bar_label(bars, [*map(show_ratio, values)], padding=3, size=8)
    axes.set_xscale("log")
    axes.set_xlim(0.004, 12)
    axes.set_xticks([0.01, 0.1, 1, 10], ["0.01", "0.1", "1 (Linux)", "10"])
    axes.set_yticks(range(len(titles)), titles)
    axes.invert_yaxis()
    axes.axvline(1, color="black", linewidth=1)
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.legend(loc="lower left", frameon=False)
    how = "KVM" if results.surroundings[WALL]["accel"] == "kvm" else "emulation"
    figure.suptitle(f"Bulkhead's cost over Linux's in the same QEMU, under {how}. Less is better.")
    return figure


def draw(results: Results, functions: Figures, folder: Path, kind: str = "svg") -> None:
    with matplotlib.rc_context(SETTINGS):
        charts = {"ratios": _ratios(results)} if results.is_whole else {}
        if functions.series:
            charts["function-calls"] = plots.calls(functions)
            charts["function-clones"] = plots.clones(functions)
        for name, chart in charts.items():
            chart.savefig(folder / f"{name}.{kind}", metadata={"Date": None})
