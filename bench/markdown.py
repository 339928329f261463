"""Figures as Markdown, which is also fit for a terminal."""

from collections.abc import Sequence

TIME_UNITS = [(10**9, "s"), (10**6, "ms"), (10**3, "µs")]


def show_time(nanoseconds: int) -> str:
    for size, unit in TIME_UNITS:
        if nanoseconds >= size:
            return f"{nanoseconds / size:.2f} {unit}"
    return f"{nanoseconds} ns"


def show_ratio(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}" if value >= 0.1 else f"{value:#.2g}"


def table(lines: Sequence[Sequence[str]], text_columns: int = 1) -> str:
    """The first line is the heading. Lines and columns that have no figure are left out."""
    heading, *body = lines
    if not (body := [line for line in body if any(line[text_columns:])]):
        return ""
    columns = [column for column in zip(heading, *body, strict=True) if any(column[1:])]
    laid_out = []
    for place, column in enumerate(columns):
        width, is_text = max(3, *map(len, column)), place < text_columns
        title, *cells = (cell.ljust(width) if is_text else cell.rjust(width) for cell in column)
        laid_out.append([title, "-" * (width - 1) + ("-" if is_text else ":"), *cells])
    return "".join(f"| {' | '.join(line)} |\n" for line in zip(*laid_out, strict=True))


def joined(*blocks: str) -> str:
    return "\n".join(filter(None, blocks))
