"""What the tests share: nodes, archives, and the host's Linux to compare with."""

from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]

# Seconds. Long enough that only a hang reaches it, even under emulation on a busy machine.
TIMEOUT = 120
