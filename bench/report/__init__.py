"""Shows what a run found: in the terminal, in charts and in the docs."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from bench import CHECKOUT, results
from bench.functions import figures, tables
from bench.markdown import joined
from bench.report import page, sections, targets

PAGE = CHECKOUT / "docs/performance.md"


@dataclass(frozen=True)
class Found:
    folder: Path
    rows: results.Results
    functions: figures.Figures

    def faults(self) -> list[str]:
        return self.rows.faults + self.functions.faults()

    def sections(self) -> dict[str, str]:
        """By the names of their places on the page."""
        has_calls = bool(self.functions.series or self.functions.memory)
        return {
            **{name: section(self.rows) for name, section in sections.ALL.items()},
            "function targets": tables.verdicts(self.functions) if has_calls else "",
            "function calls": tables.series(self.functions),
            "function clones": tables.clones(self.functions),
            "targets": targets.verdicts(self.rows),
        }


def load(path: Path) -> Found:
    """`path` is a run's folder, or its functions' figures."""
    folder, calls = (path, path / figures.FILE) if path.is_dir() else (path.parent, path)
    try:
        functions = figures.Figures({})
        if calls.exists() or calls == path:
            functions = figures.Figures.load(calls)
        rows = results.Results({}) if calls == path else results.Results.load(folder)
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"cannot read {path}: {error}")
    return Found(folder, rows, functions)


def show(found: Found) -> None:
    # Only the charts need the packages of requirements.txt.
    from bench.report import charts

    print(joined(*found.sections().values()))
    charts.draw(found.rows, found.functions, found.folder)
    print(f"A ratio is Bulkhead's cost over Linux's. The samples are in {found.folder}.")


def publish(found: Found) -> None:
    if not found.rows.is_whole:
        sys.exit(f"error: {found.folder} is not a whole run. Run `make bench ARGS=--publish`")
    PAGE.write_text(page.filled(PAGE.read_text(), found.sections()))
    for chart in found.folder.glob("*.svg"):
        shutil.copy(chart, PAGE.parent)
