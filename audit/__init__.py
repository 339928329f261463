"""Measures the code that tenants must trust, and holds it to its limits. Run `make audit`."""

import os
import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
TARGET = CHECKOUT / os.environ.get("CARGO_TARGET_DIR", "target")

# Seconds for any one command. Only a hang reaches it.
TIMEOUT = 3600


class AuditError(Exception):
    """A figure cannot be taken."""


def output_of(*command: str | Path) -> str:
    """The tools' output is parsed, so it must not be translated."""
    environment = {**os.environ, "LC_ALL": "C"}
    try:
        return subprocess.check_output(
            command, cwd=CHECKOUT, env=environment, text=True, errors="replace", timeout=TIMEOUT
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise AuditError(f"{command[0]} failed: {error}. Try `scripts/setup audit`") from error
