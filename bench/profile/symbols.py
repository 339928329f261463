"""From samples to the names of functions, those that were inlined too."""

import re
import struct
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from bench.profile.sampler import COMMON, KERNEL, Sample

# From the outermost on, with the program first.
Stack = tuple[str, ...]
LINUX = "a Linux program"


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


def stacks(samples: Counter[Sample], node: Path) -> Counter[Stack]:
    """`node` is the folder of the programs that were sampled. Idle CPUs are left out."""
    programs = (it for it in node.iterdir() if it.is_file() and re.fullmatch(r"[a-z-]+", it.name))
    texts = {it.name: _text(it) for it in sorted(programs) if it.name != "kernel"}

    def program_of(sample: Sample) -> str:
        place = sample.addresses[0]
        if not COMMON <= place < KERNEL:
            return "kernel" if place >= KERNEL else LINUX
        found = (it for it, (at, text) in texts.items() if text.startswith(sample.code, place - at))
        return next(found, "unknown")

    by_program: defaultdict[str, list[Sample]] = defaultdict(list)
    for sample in samples:
        if sample.addresses:
            by_program[program_of(sample)].append(sample)
    counts: Counter[Stack] = Counter()
    for program, own in by_program.items():
        addresses = {address for sample in own for address in sample.addresses}
        names = _functions(node / program, addresses) if (node / program).exists() else {}
        for sample in own:
            frames = (name for address in sample.addresses[::-1] for name in names.get(address, []))
            counts[(program, *frames)] += samples[sample]
    return counts
