"""Draws the figures."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, NullFormatter

from bench.functions.figures import Figures
from bench.functions.targets import CLONE_SIZE
from bench.functions.workloads import BURST
from bench.samples import percentile

# The label, colour and marker of each way.
STYLES = {
    "template": ("Bulkhead, from a template", "#0b5394", "o"),
    "cold": ("Bulkhead, --cold", "#56b4e9", "s"),
    "crun": ("Linux, crun", "#d55e00", "D"),
    "runc": ("Linux, runc", "#e6a800", "^"),
}
SECOND = 1e9


def _span(axes: Axes, height: float, samples: list[int], way: str, unit: float) -> None:
    """A mark at the median, and a line from there to the 99th percentile."""
    if samples:
        _, colour, marker = STYLES[way]
        median, tail = (percentile(samples, percent) / unit for percent in (50, 99))
        axes.plot([median, tail], [height] * 2, color=colour, marker="|", markevery=[1])
        axes.plot(median, height, color=colour, marker=marker, markersize=5)


def _frame(axes: Axes, title: str, names: list[str], unit: str) -> None:
    axes.set_title(title, loc="left")
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(max(len(names), 1) - 0.5, -0.5)
    axes.xaxis.set_major_formatter(EngFormatter(unit))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x", color="#dddddd")
    axes.set_axisbelow(True)
    axes.spines[["top", "right", "left"]].set_visible(False)


def calls(figures: Figures) -> Figure:
    figure = Figure((9, 5.5), layout="constrained")
    names = figures.workloads("wall", 1)
    panels = [("One call at a time", 1), (f"Bursts of {BURST}", BURST)]
    for axes, (title, at_once) in zip(figure.subplots(1, 2, sharey=True), panels, strict=True):
        for row, name in enumerate(names):
            if row % 2 == 0:
                axes.axhspan(row - 0.5, row + 0.5, color="#f4f4f4", zorder=0)
            for place, way in enumerate(STYLES):
                samples = figures.costs("wall", name, way, at_once)
                _span(axes, row + (place - 1.5) / 5, samples, way, SECOND)
        axes.set_xscale("log")
        _frame(axes, title, names, "s")
    keys = [
        Line2D([], [], label=label, color=colour, marker=marker, markersize=5)
        for label, colour, marker in STYLES.values()
    ]
    figure.legend(handles=keys, loc="outside upper center", ncols=len(keys), frameon=False)
    figure.supxlabel("A call's time, from the median (mark) to the 99th percentile (tick)", size=9)
    return figure


def clones(figures: Figures) -> Figure:
    figure = Figure((9, 4), layout="constrained")
    wall, instructions, memory = figure.subplots(3)
    for axes, measure, title, size, unit in [
        (wall, "wall", "The empty function: median and 99th percentile", SECOND, "s"),
        (instructions, "instructions", "The same in instructions", 1, ""),
    ]:
        life, fork = figures.life_and_fork(measure)
        _span(axes, 0, life, "template", size)
        _span(axes, 1, fork, "crun", size)
        _frame(axes, title, ["a clone's life in the node", "Linux's fork, call and exit"], unit)
        axes.set_xlim(
            0, max([1, *(percentile(each, 99) for each in (life, fork) if each)]) / size * 1.05
        )
    sizes = figures.sizes()
    kib = [size / 1024 for size in sizes.values()]
    memory.barh(range(len(sizes)), kib, height=0.6, color=STYLES["template"][1])
    memory.axvline(CLONE_SIZE / 1024, color="black", linestyle="--", linewidth=1)
    _frame(memory, "Memory, and the target for an idle clone", list(sizes), "")
    memory.xaxis.set_major_formatter("{x:.0f} KiB")
    return figure
