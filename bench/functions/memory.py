"""What an idle instance costs: the fall in the node's free memory, over their number."""

import time

from bench import TIMEOUT
from bench.bulkhead_side import BulkheadSide
from bench.functions.gateway import CallError, Gateway
from bench.functions.workloads import Workload

CLONES = 200
KEPT = 32
IDLE_CLONE = "an idle clone of a Python"
IDLE_INSTANCE = "an idle --reuse instance that has served a call"

PYTHON = ["python3", "-c", "import json, signal; print('ready', flush=True); signal.pause()"]
WAITING = Workload("waiting", "waiting.handler", {"seconds": 2})


def _settled(side: BulkheadSide) -> tuple[int, int]:
    """The node's free memory and its number of compartments, once neither changes."""
    last = None
    for _ in range(TIMEOUT):
        status = side.status()
        if (now := (status["memory_free"], status["compartments"])) == last:
            return now
        last = now
        time.sleep(0.5)
    raise CallError("the node's memory did not settle")


def _each(side: BulkheadSide, before: tuple[int, int], count: int) -> int:
    free, compartments = _settled(side)
    if compartments - before[1] != count:
        raise CallError(f"{compartments - before[1]} compartments were added, and not {count}")
    return (before[0] - free) // count


def _idle_clone(side: BulkheadSide) -> int:
    original = side.bulkhead("run", "-d", "bench", *PYTHON)
    end = time.monotonic() + TIMEOUT
    while "ready" not in side.bulkhead("logs", original):
        if time.monotonic() > end:
            raise CallError("Python did not start")
        time.sleep(0.2)
    side.bulkhead("snapshot", original, "python")
    before = _settled(side)
    clones = [side.bulkhead("clone", "-d", "python") for _ in range(CLONES)]
    cost = _each(side, before, CLONES)
    side.bulkhead("rm", "-f", original, *clones)
    return cost


def _idle_instance(gateway: Gateway) -> int:
    with gateway.deployed(WAITING, "--reuse", "--concurrency", str(KEPT)):
        before = _settled(gateway.side)
        instances = {call.answer for call in gateway.call(WAITING, KEPT)}
        return _each(gateway.side, before, len(instances))


def measure(gateway: Gateway) -> dict[str, int]:
    return {IDLE_INSTANCE: _idle_instance(gateway), IDLE_CLONE: _idle_clone(gateway.side)}
