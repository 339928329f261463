"""Outside suites on Bulkhead and on Linux, compared case by case. See docs/conformance.md.

Each module or package here that has a `SUITE` is a suite, and is named after it, with hyphens
for underscores.
"""

import os
import sys
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
CHECKOUT = SOURCES.parent
OUTPUT = CHECKOUT / os.environ.get("CARGO_TARGET_DIR", "target") / "conformance"

# For `support`, which pytest finds in the same way.
sys.path.insert(0, str(CHECKOUT / "tests"))
