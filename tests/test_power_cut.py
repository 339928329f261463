"""The tests' own power cut loses what was not synced, and nothing else."""

import os
import sys
from random import Random

from support import commands
from support.power_cut import SECTOR, PowerSupply

WRITE = """
import os, sys
disk, other = (os.open(path, os.O_RDWR | os.O_CREAT) for path in sys.argv[1:])
os.pwrite(disk, b"a" * 1536, 0)
os.fdatasync(disk)
os.pwrite(disk, b"b" * 1024, 512)
os.pwrite(disk, b"c", 512)
os.pwrite(other, b"d" * 512, 0)
os.fdatasync(other)
"""


def test_only_sectors_written_since_the_last_sync_go_back(tmp_path):
    power = PowerSupply(tmp_path / "disk", tmp_path / "journal")
    command = [sys.executable, "-c", WRITE, power.disk, tmp_path / "other"]
    commands.run(command, env=os.environ | power.environment()).checked()
    with power.journal.open("ab") as journal:
        journal.write(b"cut short")
    power.carry_over()
    a, b = b"a" * SECTOR, b"b" * SECTOR
    assert power.at_risk() == {SECTOR: [a, b], 2 * SECTOR: [a]}

    before = power.disk.read_bytes()
    assert power.cut(Random()) > 0
    after = power.disk.read_bytes()
    assert (after != before, after[:SECTOR], power.at_risk()) == (True, a, {})
