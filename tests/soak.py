"""`make soak`: pytest runs this file only when it is named."""

import os
import subprocess

from support.node import BINARY

COUNT = os.environ.get("SOAK_COUNT", "100000")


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
