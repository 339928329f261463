"""The image that both sides run, and the functions' code."""

import shutil
import tarfile
from functools import cache
from pathlib import Path

from bench import CHECKOUT, SOURCES, files
from bench.functions import inputs
from bench.functions.workloads import CODE, INPUTS

HANDLERS = SOURCES / "functions/handlers"
# Where the Linux guest imports this package from.
HARNESS = "/harness"


def _sources_only(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    return entry if "__pycache__" not in entry.name else None


@cache
def code(scratch: Path) -> Path:
    """Without bytecode, which only a host with the image's Python could have left there."""
    return shutil.copytree(HANDLERS, scratch / "code", ignore=shutil.ignore_patterns("__pycache__"))


def root_tar(scratch: Path) -> Path:
    base = files.path_from(CHECKOUT / "scripts/function-image", "bench")
    path = shutil.copyfile(base, scratch / "root.tar")
    inputs.write(scratch / "inputs")
    with tarfile.open(path, "a") as archive:
        archive.add(scratch / "inputs", f".{INPUTS}")
        archive.add(HANDLERS, f".{CODE}", filter=_sources_only)
        for name in ("call.py", "fork.py"):
            archive.add(SOURCES / "functions/guest" / name, f".{CODE}/{name}")
        archive.add(SOURCES, f".{HARNESS}/bench", filter=_sources_only)
        files.add_linux_parts(archive)
    return path
