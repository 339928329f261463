"""Undoes writes that were not yet durable, from the journal of tests/storage/power_cut.c."""

import os
import struct
from dataclasses import dataclass
from pathlib import Path
from random import Random

from support import CHECKOUT, commands
from support.linux_programs import COMPILER

SECTOR = 512
ENTRY = struct.Struct("3Q")


@dataclass(frozen=True)
class PowerSupply:
    """The daemon must be stopped or dead while the journal is read."""

    disk: Path
    journal: Path

    def environment(self) -> dict[str, str]:
        """Builds the library, and returns the variables that preload it."""
        library = self.journal.with_name("power_cut.so")
        source = CHECKOUT / "tests/storage/power_cut.c"
        commands.run([*COMPILER, "-fPIC", "-shared", source, "-o", library]).checked()
        self.journal.touch()
        paths = {
            "LD_PRELOAD": library,
            "POWER_CUT_DISK": self.disk,
            "POWER_CUT_JOURNAL": self.journal,
        }
        return {name: str(path) for name, path in paths.items()}

    def at_risk(self) -> dict[int, list[bytes]]:
        """By its offset, the other values that each sector has had since it was last durable."""
        entries = self._entries()
        synced = max((time for time, _, old in entries if not old), default=0)
        values: dict[int, list[bytes]] = {}
        with self.disk.open("rb") as disk:
            for time, offset, old in entries:
                if time > synced:
                    current = os.pread(disk.fileno(), len(old), offset)
                    for at in range(0, len(old), SECTOR):
                        if (value := old[at : at + SECTOR]) != current[at : at + SECTOR]:
                            values.setdefault(offset + at, []).append(value)
        return values

    def cut(self, random: Random) -> int:
        """Puts some of those sectors back, at least one if there is any, and says how many."""
        values = self.at_risk()
        count = random.choice([1, random.randint(1, len(values) or 1), len(values)])
        lost = random.sample(list(values), min(count, len(values)))
        with self.disk.open("r+b") as disk:
            for offset in lost:
                os.pwrite(disk.fileno(), random.choice(values[offset]), offset)
        os.truncate(self.journal, 0)
        return len(lost)

    def carry_over(self) -> None:
        """Lets the next daemon append. What a dead one did not sync is still at risk."""
        os.truncate(self.journal, sum(ENTRY.size + len(old) for _, _, old in self._entries()))

    def _entries(self) -> list[tuple[int, int, bytes]]:
        """Leaves out a last one that is cut short, whose write never began."""
        entries = []
        with self.journal.open("rb") as journal:
            while len(header := journal.read(ENTRY.size)) == ENTRY.size:
                time, offset, length = ENTRY.unpack(header)
                if len(old := journal.read(length)) == length:
                    entries.append((time, offset, old))
        return entries
