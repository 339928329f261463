"""The virtual machine that both sides get."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

QEMU = os.environ.get("BULKHEAD_QEMU") or "qemu-system-x86_64"
MEMORY = "2G"

# Five-level paging and `rep movsb` are slow under emulation, and Linux uses both if it may.
CPU = "max,la57=off,erms=off"


@dataclass(frozen=True)
class Machine:
    accel: str
    cpus: int
    counts_instructions: bool = False
    # While it counts instructions, an idle guest's clock keeps pace with the host's, and does not
    # leap to the next timer.
    waits_for_host: bool = False
    # Only Bulkhead's side ever has one.
    iommu: str = "on"

    def runs(self, usual: int) -> int:
        """Counts of instructions repeat closely, so a long measurement is made only once."""
        return 1 if self.counts_instructions and usual <= 3 else usual

    def qemu_arguments(self) -> list[str]:
        # With these, one nanosecond in the guest is one instruction.
        sleep = "on" if self.waits_for_host else "off"
        counting = ["-icount", f"shift=0,sleep={sleep}"] if self.counts_instructions else []
        return ["-cpu", CPU, *counting]


def for_measure(measure: str, cpus: int) -> Machine:
    if measure == "instructions":
        return Machine("tcg", cpus=1, counts_instructions=True)
    has_flag = re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text())
    return Machine("kvm" if has_flag and os.access("/dev/kvm", os.R_OK | os.W_OK) else "tcg", cpus)
