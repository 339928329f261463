"""The report's table, which is also Markdown."""

from collections.abc import Sequence

from audit.programs import Program
from audit.sources import Owner

Row = list[str]

LINE_COLUMNS = ["Program", "Our lines", "Crates' lines", "Rust's lines"]
OTHER_COLUMNS = ["Unsafe blocks", "Kernel calls", "KiB", "Gadgets"]
LINE_LEGEND = "Lines: of whole files without their tests, and (those that have instructions)."
OTHER_LEGEND = "Unsafe blocks: ours + crates'."


def line_cells(program: Program) -> Row:
    cells = [
        f"{program.length(owner):,} ({program.lines_with_code(owner):,})"
        for owner in (Owner.OURS, Owner.CRATES)
    ]
    rust = program.lines_with_code(Owner.RUST)
    return [program.name, *cells, f"({rust:,})" if rust else ""]


def heading(text: str) -> Row:
    return [f"**{text}**"]


def render(columns: Row, rows: Sequence[Row]) -> str:
    cells = [row + [""] * (len(columns) - len(row)) for row in (columns, *rows)]
    first, *others = (max(map(len, column)) for column in zip(*cells, strict=True))
    cells.insert(1, ["-" * first, *(":".rjust(width, "-") for width in others)])
    padded = ([row[0].ljust(first), *map(str.rjust, row[1:], others)] for row in cells)
    return "\n".join(f"| {' | '.join(row)} |" for row in padded)
