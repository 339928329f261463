"""From samples to the names of functions, those that were inlined too."""

import re
import struct
import subprocess
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

KERNEL, COMMON = 0xFFFF_8000_0000_0000, 0x7F80_0000_0000
LINUX = "a Linux program"
# From the outermost on, with the program first.
Stack = tuple[str, ...]


class Sample(NamedTuple):
    program: str
    # From the outermost on.
    addresses: tuple[int, ...]

    @staticmethod
    def of(candidates: Collection[str], addresses: Iterable[int]) -> "Sample":
        return Sample(min(candidates, default="unknown"), tuple(addresses))


class Instruction(NamedTuple):
    size: int
    name: str


def _listing(binary: Path) -> dict[int, Instruction]:
    text = subprocess.check_output(["objdump", "--disassemble", "--wide", binary], text=True)
    lines = re.findall(r"^ *(\w+):\t([\w ]+)\t(\w+)", text, re.MULTILINE)
    return {int(at, 16): Instruction(len(code.split()), name) for at, code, name in lines}


def _text(binary: Path) -> tuple[int, bytes]:
    """A native program's first segment, and its address."""
    file = binary.read_bytes()
    (headers,) = struct.unpack_from("<Q", file, 32)
    offset, address, _, size = struct.unpack_from("<4Q", file, headers + 8)
    return address, file[offset : offset + size]


def _functions(binary: Path, addresses: Iterable[int]) -> dict[int, list[str]]:
    command = ["addr2line", "--addresses", "--functions", "--inlines", "--demangle", "-e"]
    command.append(str(binary))
    asked = "\n".join(map(hex, addresses))
    answer = subprocess.run(command, input=asked, text=True, capture_output=True, check=True)
    records = [record.splitlines() for record in re.split(r"^0x", answer.stdout, flags=re.M)[1:]]
    return {int(address, 16): lines[::2][::-1] for address, *lines in records}


class Programs:
    """Those that a node was made of."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        files = (it for it in folder.iterdir() if it.is_file() and re.fullmatch("[a-z-]+", it.name))
        self._texts = {it.name: _text(it) for it in files if it.name != "kernel"}

    def having(self, place: int, code: bytes) -> set[str]:
        """The native programs are linked at one address, so only their code tells them apart."""
        if not COMMON <= place < KERNEL:
            return {"kernel" if place >= KERNEL else LINUX}
        return {it for it, (at, text) in self._texts.items() if text.startswith(code, place - at)}

    @cached_property
    def listings(self) -> dict[str, dict[int, Instruction]]:
        return {name: _listing(self._folder / name) for name in ["kernel", *self._texts]}

    def fitting(self, places: Collection[int]) -> set[str]:
        """Those that have an instruction at each of these places."""
        if min(places) < COMMON:
            return {LINUX}
        return {name for name, at in self.listings.items() if all(it in at for it in places)}

    def stacks(self, samples: Counter[Sample]) -> Counter[Stack]:
        by_program: defaultdict[str, list[Sample]] = defaultdict(list)
        for sample in samples:
            by_program[sample.program].append(sample)
        counts: Counter[Stack] = Counter()
        for program, own in by_program.items():
            addresses = {address for sample in own for address in sample.addresses}
            binary = self._folder / program
            names = _functions(binary, addresses) if binary.exists() else {}
            for sample in own:
                frames = (name for address in sample.addresses for name in names.get(address, []))
                counts[(program, *frames)] += samples[sample]
        return counts
