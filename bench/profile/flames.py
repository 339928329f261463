"""Draws stacks as a flame graph. A function's width is its share of the samples."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from html import escape

from bench.profile.symbols import Stack

WIDTH, ROW, LETTER = 1400, 16, 7


def _boxes(
    stacks: Counter[Stack], depth: int = 0, left: int = 0
) -> Iterator[tuple[str, int, int, int]]:
    """Each is a name, its depth, and its place and width in samples."""
    by_name: defaultdict[str, Counter[Stack]] = defaultdict(Counter)
    for stack, count in stacks.items():
        if depth < len(stack):
            by_name[stack[depth]][stack] = count
    for name, within in sorted(by_name.items()):
        yield name, depth, left, within.total()
        yield from _boxes(within, depth + 1, left)
        left += within.total()


def svg(stacks: Counter[Stack]) -> str:
    total, height = stacks.total(), ROW * max(map(len, stacks), default=1)
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"']
    parts.append('font-family="monospace" font-size="11">')
    for name, depth, left, count in _boxes(stacks):
        x, y, width = WIDTH * left / total, height - ROW * (depth + 1), WIDTH * count / total
        hue, room = zlib.crc32(name.encode()) % 50, int(width / LETTER)
        label = escape(name[-room:]) if room > 2 else ""
        parts.append(
            f"<g><title>{escape(name)}: {count / total:.1%}</title>"
            f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{ROW - 1}" '
            f'fill="hsl({hue},80%,65%)"/>'
            f'<text x="{x + 2:.1f}" y="{y + 11}">{label}</text></g>'
        )
    return "\n".join([*parts, "</svg>\n"])
