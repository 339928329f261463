"""The parts of an ELF file that are loaded."""

import struct
from pathlib import Path
from typing import NamedTuple

MAGIC = b"\x7fELF"
PT_LOAD = 1
PF_X = 1


class Segment(NamedTuple):
    addresses: range
    is_code: bool


def is_elf(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def segments(path: Path) -> list[Segment]:
    """Each as far as the file has bytes for it."""
    with path.open("rb") as file:
        table, entry_size, count = struct.unpack("<32xQ14xHH", file.read(58))
        file.seek(table)
        entries = [struct.unpack_from("<II8xQ8xQ", file.read(entry_size)) for _ in range(count)]
    return [
        Segment(range(address, address + size), bool(flags & PF_X))
        for kind, flags, address, size in entries
        if kind == PT_LOAD
    ]


def image_size(path: Path) -> int:
    return sum(len(segment.addresses) for segment in segments(path))
