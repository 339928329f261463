"""Unpacks a Linux kernel."""

import struct
import subprocess
from pathlib import Path

from bench import TIMEOUT


def uncompressed(vmlinuz: Path) -> bytes:
    """The ELF file inside a bzImage, which QEMU starts directly, as it does Bulkhead's kernel.

    The offsets are from the Linux/x86 boot protocol. The payload ends with its 4-byte size.
    """
    image = vmlinuz.read_bytes()
    offset, length = struct.unpack_from("<II", image, 0x248)
    start = (image[0x1F1] + 1) * 512 + offset
    payload = image[start : start + length - 4]
    tool = "xz" if payload.startswith(b"\xfd7zXZ") else "lz4"
    return subprocess.check_output([tool, "-dc"], input=payload, timeout=TIMEOUT)
