"""Builds and runs tests/storage/spilling.c."""

from pathlib import Path

from support import CHECKOUT, commands
from support.linux_programs import COMPILER, SOURCES, STATIC
from support.node import Bulkhead


def build(scratch: Path) -> Path:
    sources = [CHECKOUT / "tests/storage/spilling.c", *SOURCES.glob("harness*.c")]
    output = scratch / "spilling"
    commands.run([*COMPILER, *STATIC.split(), f"-I{SOURCES}", *sources, "-o", output]).checked()
    return output


def script(steps: str) -> list[str]:
    """What `run` needs for a shell script in which `step` runs one of the program's helpers."""
    return ["spilling", "sh", "-ec", f'step() {{ spilling --helper "$@"; }}; {steps}']


def has_disk(node: Bulkhead, compartment: str) -> bool:
    return any(each.get("Name") == "disk" for each in node.inspect(compartment)["Capabilities"])
