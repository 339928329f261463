"""Counts distinct gadgets with ROPgadget's defaults: those that end in a return, a jump, a call or
a system call, in every executable segment. A large file takes minutes, so counts are cached."""

import hashlib
import os
import re
import sys
import tempfile
from pathlib import Path

from audit import CHECKOUT, AuditError, output_of
from bench.vmlinuz import uncompressed

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bulkhead/gadgets"
PINS = CHECKOUT / "audit/requirements.txt"


def count(binary: Path) -> int:
    cached = CACHE / hashlib.sha256(PINS.read_bytes() + binary.read_bytes()).hexdigest()
    if not cached.exists():
        print(f"==> Counting the gadgets of {binary.name}", file=sys.stderr)
        listing = output_of(Path(sys.executable).with_name("ROPgadget"), "--binary", binary)
        found = re.search(r"Unique gadgets found: (\d+)", listing)
        if not found:
            raise AuditError(f"ROPgadget gave no count for {binary}: {listing[-200:]}")
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = cached.with_suffix(f".{os.getpid()}")
        partial.write_text(found[1])
        partial.replace(cached)
    return int(cached.read_text())


def in_linux() -> int:
    """In Debian's kernel for virtual machines, without any of its modules."""
    folder = Path(output_of(CHECKOUT / "bench/fetch-linux").strip())
    with tempfile.TemporaryDirectory() as scratch:
        vmlinux = Path(scratch, "vmlinux")
        vmlinux.write_bytes(uncompressed(folder / "vmlinuz"))
        return count(vmlinux)
