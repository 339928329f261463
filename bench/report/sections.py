"""The tables of the rows and the experiments."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from bench import growth, iommu, rows, tenancy
from bench.containerd import pods
from bench.containerd import run as containerd
from bench.markdown import joined, show_ratio, show_time, table
from bench.network import experiments
from bench.network import run as network
from bench.report import derived
from bench.results import (
    BULKHEAD,
    INSTRUCTIONS,
    LINUX,
    MEASURES,
    SIDES,
    WALL,
    Finding,
    Results,
)
from bench.samples import Samples, median, ratio, spread
from bench.storage import run as storage


def _cell(measure: str, samples: Samples) -> str:
    if not samples:
        return ""
    middle, width = median(samples), spread(samples)
    if measure == INSTRUCTIONS:
        return f"{middle:,}" + (f" ±{width:.0%}" if width and width >= 0.005 else "")
    return show_time(middle) + ("" if width is None else f" ±{width:.0%}")


def _compared(results: Results, names: Iterable[str], *last: Sequence[str]) -> str:
    def cells(name: str, measure: str) -> list[str]:
        both = [results.of(measure, side, name) for side in SIDES]
        return [*(_cell(measure, each) for each in both), show_ratio(ratio(*both))]

    heading = ["Row", "Wall time", "Linux", "Ratio", "Instructions", "Linux", "Ratio"]
    lines = [[f"`{name}`", *cells(name, WALL), *cells(name, INSTRUCTIONS)] for name in names]
    return table([heading, *lines, *last])


def _names(listed: Iterable[rows.Row]) -> list[str]:
    return [row.name for row in listed]


def _mean(title: str, find: Callable[[str], float | None]) -> list[str]:
    return [title, *(cell for each in MEASURES for cell in ("", "", show_ratio(find(each))))]


def surroundings(results: Results) -> str:
    if not (around := results.surroundings):
        return ""
    host, under_kvm = around["host"], around.get(WALL, {}).get("accel") == "kvm"
    how = "under KVM, but for the counts of instructions" if under_kvm else "under emulation"
    return (
        f"These figures are from one run of `make bench` on {around['date']}, **measured {how}**,\n"
        f"with QEMU {host['qemu'].split()[3]} on {host['cores']} cores ({host['cpu']}).\n"
    )


def osbench(results: Results) -> str:
    mean = _mean("Geometric mean", partial(derived.mean, results, rows.OSBENCH))
    return _compared(results, _names(rows.OSBENCH), mean)


def guarded(results: Results) -> str:
    mean = partial(derived.mean, results, rows.GUARDED)
    unguarded = _mean("The same, against `pti=off`", partial(mean, peers=rows.OSBENCH))
    return _compared(results, _names(rows.GUARDED), _mean("Geometric mean", mean), unguarded)


def computing(results: Results) -> str:
    lines = [["Row", "Instructions", "Linux", "Ratio"]]
    for name in _names(rows.COMPUTING):
        cells = [_cell(INSTRUCTIONS, results.of(INSTRUCTIONS, side, name)) for side in SIDES]
        found = results.ratio(INSTRUCTIONS, name)
        lines.append([f"`{name}`", *cells, f"{found:.4f}" if found else ""])
    return table(lines)


def pairs(results: Results) -> str:
    def cells(work: str, side: str) -> list[str]:
        times = derived.pair_times(results, side, work)
        return [*(_cell(WALL, each) for each in times), show_ratio(ratio(*times))]

    heading = ["Two at once", "One CPU", "Two", "Speed-up", "Linux, one", "Two", "Speed-up"]
    lines = [[f"`{work}`", *cells(work, BULKHEAD), *cells(work, LINUX)] for work in rows.PAIRED]
    return table([heading, *lines])


def grown(results: Results) -> str:
    lines = [["Row", "Usual", "Wall time", "Growth", "Instructions", "Growth", "Memory", "Growth"]]
    for kind, row in zip(growth.USUAL, growth.ROWS, strict=True):
        cells = []
        for measure, cost in derived.growth_costs(results):
            samples = results.of(measure, BULKHEAD, growth.key(kind, growth.USUAL[kind], cost))
            size = f"{median(samples) >> 10:,} KiB" if samples else ""
            cells.append(size if cost == growth.MEMORY else _cell(measure, samples))
            cells.append(show_ratio(derived.growth_of(results, kind, measure, cost)))
        lines.append([f"`{row}`", f"{growth.USUAL[kind]:,}", *cells])
    return table(lines, text_columns=2)


def _bounds(finding: Finding) -> str:
    if finding.most is None:
        return f"at least {finding.least:g}"
    return (
        f"{finding.least:g} to {finding.most:g}" if finding.least else f"at most {finding.most:g}"
    )


def _findings(results: Results, names: Iterable[str]) -> str:
    lines = [["Experiment", "Figure", "Wall time", "Instructions", "Target", "Verdict"]]
    for name in names:
        by_measure = [results.findings.get(measure, {}).get(name, []) for measure in MEASURES]
        for text, first in {it.text: it for found in by_measure for it in found}.items():
            both = [next((it for it in found if it.text == text), None) for found in by_measure]
            values = [f"{it.value:#.3g}".rstrip(".") if it else "" for it in both]
            verdict = "met" if all(it.is_met for it in both if it) else "**short**"
            lines.append([f"`{name}`", text, *values, _bounds(first), verdict])
    return table(lines, text_columns=2)


def iommu_costs(results: Results) -> str:
    lines = [["Row", "On", "Off", "Ratio"]]
    for name in iommu.COMPARED:
        both = [results.of(WALL, iommu.side_with(setting), name) for setting in iommu.SETTINGS]
        lines.append([f"`{name}`", *(_cell(WALL, it) for it in both), show_ratio(ratio(*both))])
    return table(lines)


def under_containerd(results: Results) -> str:
    memory = [["`pod_memory`", "Bulkhead", "runc"]]
    for part in pods.SHOWN:
        both = [results.of(WALL, side, containerd.pod_row(part)) for side in SIDES]
        memory.append([part, *(f"{median(each):,} KiB" if each else "" for each in both)])
    return joined(_compared(results, [containerd.CTR_RUN]), table(memory))


ALL: dict[str, Callable[[Results], str]] = {
    "surroundings": surroundings,
    "starts": partial(_compared, names=_names([*rows.LIVES, *rows.STARTS])),
    "osbench": osbench,
    "guarded": guarded,
    "computing": computing,
    "pairs": pairs,
    "growth": grown,
    "tenants": partial(_findings, names=tenancy.EXPERIMENTS),
    "network": partial(_compared, names=network.ROWS),
    "network limits": partial(_findings, names=experiments.EXPERIMENTS),
    "storage": partial(_compared, names=storage.ROWS),
    "iommu": iommu_costs,
    "containerd": under_containerd,
}
