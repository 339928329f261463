"""Stops the virtual machine for a moment, and reads each CPU's stack through QEMU's monitor.

So the node needs no code for it, and code that runs with interrupts off is seen too.
"""

import random
import re
import struct
import subprocess
import time
from collections import Counter
from collections.abc import Iterator, Sequence

from bench.monitor import Monitor
from bench.profile.symbols import COMMON, KERNEL, Programs, Sample

# The mean time that the node runs between samples. It varies, so as not to keep step with a timer.
PAUSE = 0.002
MOST_FRAMES = 48
REGISTERS = re.compile(r"CPU#(\d+).*?RBP=(\w+).*?RIP=(\w+).*?HLT=(\d)", re.DOTALL)


def _words(monitor: Monitor, cpu: int, address: int, count: int) -> list[int]:
    """Fewer if they are not mapped."""
    text = monitor.say(f"x /{count}gx {address:#x}", cpu)
    return [int(word, 16) for word in re.findall(r" 0x(\w{16})", text)]


def _stack(monitor: Monitor, programs: Programs, cpu: int, frame: int, place: int) -> Sample:
    words = _words(monitor, cpu, place, 4) if COMMON <= place < KERNEL else []
    candidates = programs.having(place, struct.pack(f"<{len(words)}Q", *words))
    # A Linux program may have no frame pointers.
    floor, addresses = KERNEL if place >= KERNEL else COMMON, [place]
    while place >= floor and frame >= floor and len(addresses) < MOST_FRAMES:
        frame, place = [*_words(monitor, cpu, frame, 2), 0, 0][:2]
        # A return address is that of the instruction after the call.
        addresses += [place - 1] if place >= floor else []
    return Sample.of(candidates, addresses[::-1])


def _busy_cpus(monitor: Monitor, programs: Programs) -> Iterator[Sample]:
    monitor.ask("stop")
    try:
        for cpu, frame, place, idle in REGISTERS.findall(monitor.say("info registers -a")):
            if idle == "0":
                yield _stack(monitor, programs, int(cpu), int(frame, 16), int(place, 16))
    finally:
        monitor.ask("cont")


def watch(
    monitor: Monitor, programs: Programs, command: Sequence[str]
) -> tuple[Counter[Sample], int]:
    """Returns the command's status too."""
    samples: Counter[Sample] = Counter()
    with subprocess.Popen(command) as running:
        while running.poll() is None:
            time.sleep(random.expovariate(1 / PAUSE))
            samples.update(_busy_cpus(monitor, programs))
    return samples, running.returncode
