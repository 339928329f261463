"""`make soak`: pytest runs this file only when it is named."""

import os
import subprocess
import time
from collections import Counter

from support import spilling
from support.commands import Result
from support.crashes import JOURNAL_MODES, KINDS
from support.node import BINARY

COUNT = os.environ.get("SOAK_COUNT", "100000")
ROUNDS = int(os.environ.get("SOAK_ROUNDS", "200"))


def test_compartments_killed_at_random_moments_leak_nothing(bulkhead, tenants_tar):
    bulkhead("import", tenants_tar, "tenants").checked()
    bulkhead("node", "start", "--cpus", "4", "--memory", "1g").checked()
    qemu, before = bulkhead.status()["qemu_pid"], bulkhead.idle_free_memory()
    subprocess.run(
        [BINARY.with_name("bench-driver"), "soak", COUNT, "tenants"],
        env=os.environ | {"BULKHEAD_HOME": str(bulkhead.home)},
        check=True,
        timeout=60 + int(COUNT) / 5,
    )
    assert (bulkhead.idle_free_memory(), bulkhead.status()["qemu_pid"]) == (before, qemu)
    assert "panic" not in bulkhead.logs()


def test_two_gibibytes_are_written_and_read_back_in_128_mebibytes(node, spilling_image):
    steps = "step write_large /large 2048; step check_large /large 2048"
    assert node.run("-m", "128m", *spilling.script(steps)) == Result(0)


def test_acknowledged_commits_survive_crashes_of_random_kinds(crashing, crashed_node):
    kinds, start = crashing.random.choices(KINDS, k=ROUNDS), time.monotonic()
    for kind in kinds:
        crashing.round(kind, crashing.random.choice(JOURNAL_MODES))
    print(
        f"{ROUNDS} rounds in {time.monotonic() - start:.0f} s: {dict(Counter(kinds))},",
        f"{crashing.commits} commits, {crashing.discarded_sectors} sectors discarded",
    )
    assert "panic" not in crashed_node.logs()
