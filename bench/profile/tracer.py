"""Has the emulator log every instruction, and follows the calls and returns in that log."""

import itertools
import re
import subprocess
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from bench.monitor import Monitor
from bench.profile.symbols import COMMON, KERNEL, Instruction, Programs, Sample

EXECUTED = re.compile(r"Trace (\d+): \w+ \[\w+/(\w+)/")
UNKNOWN = Instruction(0, "")


def _by_cpu(log: Iterable[str]) -> Iterable[list[int]]:
    executed = defaultdict(list)
    for found in filter(None, map(EXECUTED.match, log)):
        executed[found[1]].append(int(found[2], 16))
    return executed.values()


def _samples(executed: Iterable[int], programs: Programs) -> Iterator[Sample]:
    # The stacks of threads that are in the kernel, by where they will go on.
    parked: dict[tuple[str, int], list[int]] = {}
    for _, group in itertools.groupby(executed, lambda place: (place >= COMMON, place >= KERNEL)):
        stretch = list(group)
        candidates = programs.fitting(set(stretch))
        # A stretch of a few instructions may fit several programs.
        resumed = {name for name in candidates if (name, stretch[0]) in parked}
        program = Sample.of(resumed or candidates, []).program
        listing, stack = (
            programs.listings.get(program, {}),
            [*parked.get((program, stretch[0]), [])],
        )
        for place in stretch:
            yield Sample(program, (*stack, place))
            size, name = listing.get(place, UNKNOWN)
            if name.startswith("call"):
                stack.append(place + size - 1)
            elif name.startswith("ret") and stack:
                stack.pop()
        # After a fault the last instruction is tried again.
        parked[program, place] = parked[program, place + size] = stack


def watch(
    monitor: Monitor, programs: Programs, command: Sequence[str]
) -> tuple[Counter[Sample], int]:
    """Returns the command's status too."""
    with tempfile.NamedTemporaryFile("r", prefix="bulkhead-trace-") as log:
        for line in (f'logfile "{log.name}"', "log exec,nochain", "singlestep on"):
            monitor.say(line)
        try:
            status = subprocess.run(command, check=False).returncode
        finally:
            for line in ("singlestep off", "log none"):
                monitor.say(line)
        return Counter(it for cpu in _by_cpu(log) for it in _samples(cpu, programs)), status
