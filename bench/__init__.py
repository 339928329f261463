"""The same files on Bulkhead and on Debian's Linux, in the same QEMU. Run `make bench`."""

import os
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
CHECKOUT = SOURCES.parent
TARGET = CHECKOUT / os.environ.get("CARGO_TARGET_DIR", "target")
OUTPUT = TARGET / "bench"

# Seconds for any one command. Only a hang reaches it.
TIMEOUT = 900
