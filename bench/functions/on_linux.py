"""A new container for each call, started and timed from inside the guest."""

import json
import shlex
import sys
from collections.abc import Sequence
from dataclasses import asdict

from bench import SOURCES, TIMEOUT
from bench.functions.image import HARNESS
from bench.functions.series import Series
from bench.linux_side import FINISHED, LinuxSide
from bench.machine import Machine

# Seconds. Only a hang reaches it.
ROUND_TIMEOUT = 60


def measure(side: LinuxSide, machine: Machine, plan: Sequence[Series]) -> list[Series]:
    """Those that the guest did not finish come back empty."""
    wanted = shlex.quote(json.dumps([asdict(series) for series in plan]))
    drive = f"PYTHONPATH={HARNESS} python3 -m bench.functions.guest.drive {wanted}"
    side.set_script(f"{(SOURCES / 'linux-prelude.sh').read_text()}bundle '\"sh\"' && {drive}")
    timeout = TIMEOUT + sum(series.seconds + series.rounds * ROUND_TIMEOUT for series in plan)
    taken = []
    for line in side.console(machine, timeout=int(timeout)):
        if line.startswith('{"workload"'):
            taken.append(Series(**json.loads(line)))
            print(f"  {taken[-1]}: {len(taken[-1].times)} calls", file=sys.stderr)
        elif line != FINISHED:
            print(f"Linux: {line}", file=sys.stderr)
    return [*taken, *plan[len(taken) :]]
