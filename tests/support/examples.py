"""The example functions, and the commands that their README gives."""

import re
import shutil
from pathlib import Path

from support import CHECKOUT, commands

FOLDER = CHECKOUT / "examples/functions"
# With an empty cache, Go compiles much of its standard library.
BUILD_TIMEOUT = 600


def transcript(heading: str) -> list[tuple[str, str]]:
    """Each command under that heading, and what it is shown to print."""
    sections = (FOLDER / "README.md").read_text().split("\n## ")
    section = next(each for each in sections if each.startswith(f"{heading}\n"))
    return re.findall(r"^\$ (.*)\n((?:[^$`].*\n)*)", section, re.MULTILINE)


def build_go(scratch: Path) -> Path:
    """Returns a copy of the Go example's folder, with `bootstrap` in it."""
    shutil.copytree(FOLDER / "go", scratch / "go")
    build, _ = transcript("Go")[0]
    commands.run(["sh", "-c", build], timeout=BUILD_TIMEOUT, cwd=scratch).checked()
    return scratch / "go"
