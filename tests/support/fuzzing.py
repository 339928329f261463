"""What the fuzzers share: their seeds, and the neighbour that they must not harm."""

import os
import random
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from subprocess import Popen

from support import CHECKOUT
from support.node import Bulkhead
from support.tenants import started

SECONDS = float(os.environ.get("FUZZ_SECONDS", 0))
REPLAYED = os.environ.get("FUZZ_SEED")
IS_SHORT = not SECONDS and not REPLAYED
NETWORK = "fuzzed"
VITALS = ["qemu_pid", "memory_free"]


def seeds(fixed: Iterable[int]) -> Iterator[int]:
    """With both variables set, the one seed is tried again and again, since threads may race."""
    if not SECONDS:
        yield from [int(REPLAYED)] if REPLAYED else fixed
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        yield int(REPLAYED or random.getrandbits(48))


def handled_calls() -> dict[int, str]:
    table = (CHECKOUT / "compartment/personality/src/table.rs").read_text()
    return {int(number): name for number, name in re.findall(r"^ +(\d+) (\w+) in ", table, re.M)}


def _vitals(node: Bulkhead) -> dict[str, int]:
    node.idle_free_memory()
    status = node.status()
    return {key: status[key] for key in status if key in VITALS or key.endswith("_restarts")}


def _neighbour(node: Bulkhead) -> AbstractContextManager[Popen[bytes]]:
    flags = ["--name", "neighbour", "--network", NETWORK, "-v", "ledger:/ledger"]
    return started(node, "neighbours honest_server /ledger/sums", *flags)


def start_drivers(node: Bulkhead) -> None:
    """They start at their first use, and then keep their memory."""
    node("network", "create", NETWORK).checked()
    with _neighbour(node) as neighbour:
        neighbour.communicate()
    node.run("-m", "8m", "busybox", "sh", "-c", "head -c 9000000 /dev/zero > /spilled").checked()


@contextmanager
def harming_nobody(node: Bulkhead, seed: int) -> Iterator[list[str]]:
    """Gives the addresses of a neighbour, which keeps its sums on a volume and echoes on port 7."""
    try:
        before = _vitals(node)
        with _neighbour(node) as neighbour:
            endpoint = node.inspect("neighbour")["NetworkSettings"]["Networks"][NETWORK]
            yield [endpoint["IPAddress"], endpoint["GlobalIPv6Address"]]
            assert neighbour.communicate() == (b"right\n", b"")
        assert (after := _vitals(node)) == before, (before, after)
        assert "panicked" not in node.logs()
    except Exception as error:
        raise AssertionError(f"replay this with FUZZ_SEED={seed}") from error
