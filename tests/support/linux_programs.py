"""Finds the cases in tests/linux, and builds their programs and fixtures for the test image."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import CHECKOUT, commands
from support.archives import Entry, Files, folder, hard_link, program, symlink

SOURCES = CHECKOUT / "tests/linux"
COMPILER = ["cc", "-std=gnu2x", "-O1", "-fPIE", "-pthread", "-Wall", "-Wextra"]
STATIC = "-static -no-pie"
ELF_LINKINGS = {"dynamic": "-no-pie", "pie": "-pie", "static_pie": "-static-pie"}


def programs() -> dict[str, tuple[Path, str]]:
    """Each program's source and linker flags, by its name in /tests."""
    subjects = (path for path in sorted(SOURCES.glob("*.c")) if not path.match("harness*"))
    elf = {f"elf_{name}": (SOURCES / "elf.c", flags) for name, flags in ELF_LINKINGS.items()}
    return {source.stem: (source, STATIC) for source in subjects} | elf


def cases() -> list[tuple[str, str]]:
    """Read from the sources, since pytest needs the names before anything is built."""
    return [
        (name, case + place)
        for name, (source, _) in programs().items()
        for on_files, case in re.findall(r"^(FILE_)?TEST\((\w+)\)", source.read_text(), re.M)
        for place in (("@tmp", "@layer") if on_files else ("",))
    ]


def build(scratch: Path) -> Files:
    commands.run([*COMPILER, "-c", *SOURCES.glob("harness*.c")], cwd=scratch).checked()
    harness = list(scratch.glob("harness*.o"))

    def link(name: str) -> tuple[str, Entry]:
        source, flags = programs()[name]
        output = scratch / name
        commands.run([*COMPILER, *flags.split(), source, *harness, "-lm", "-o", output]).checked()
        return f"./tests/{name}", program(output.read_bytes())

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return {"./tests": folder(), **dict(pool.map(link, programs()))}


def fixtures() -> Files:
    """What image_files.c expects."""
    text = b"from the image\n"
    files: dict[str, Entry | bytes] = {"": folder()}
    for name in ("untouched", "written", "truncated", "chmodded", "mapped", "linked"):
        files[name] = text
    for name in ("listed", "removed", "renamed"):
        files |= {name: folder(), f"{name}/a": text, f"{name}/b": text}
    files |= {"link": symlink("untouched"), "linked-too": hard_link("./fixtures/linked")}
    return {f"./fixtures/{name}": entry for name, entry in files.items()}
