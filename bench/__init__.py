"""The same files on Bulkhead and on Debian's Linux, in the same QEMU. Run `make bench`."""

import os
import sys
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
CHECKOUT = SOURCES.parent
TARGET = CHECKOUT / os.environ.get("CARGO_TARGET_DIR", "target")
OUTPUT = TARGET / "bench"

# Seconds for any one command. Only a hang reaches it.
TIMEOUT = 900

# For `support`, which pytest finds in the same way.
sys.path.insert(0, str(CHECKOUT / "tests"))
