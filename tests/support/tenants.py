"""Builds tests/tenants: programs that run only on Bulkhead, and misbehave there."""

import os
import re
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from support import CHECKOUT, archives, commands
from support.linux_programs import COMPILER, STATIC
from support.linux_programs import SOURCES as HARNESS
from support.node import Bulkhead

SOURCES = CHECKOUT / "tests/tenants"


def names_in(program: str, macro: str = "TEST") -> list[str]:
    return re.findall(rf"^{macro}\((\w+)\)", (SOURCES / f"{program}.c").read_text(), re.M)


def _abi_header() -> str:
    source = "".join(path.read_text() for path in CHECKOUT.glob("abi/kernel/src/call/*.rs"))

    def body(declaration: str) -> str:
        return source.split(f"pub {declaration} {{")[1].split("\n    }")[0]

    constants = [
        f"{enum.upper()}_{name} = {number}"
        for enum in ("Call", "Error")
        for number, name in enumerate(re.findall(r"^ +(\w+),$", body(f"enum {enum}"), re.M), 1)
    ]
    rights = re.findall(r"const (\w+ = .*);", body("struct Rights"))
    return f"enum {{ {', '.join([*constants, *(f'RIGHT_{right}' for right in rights)])} }};\n"


def image(scratch: Path) -> bytes:
    """A tar with each program in the root folder. A folder of its name has its other parts."""
    (scratch / "abi.h").write_text(_abi_header())
    compiler = [*COMPILER, f"-I{scratch}"]
    shared = [*HARNESS.glob("harness*.c"), SOURCES / "native.c"]
    commands.run([*compiler, "-c", *shared], cwd=scratch).checked()
    linking = [*STATIC.split(), "-Wl,--entry=first_instruction", *map(str, scratch.glob("*.o"))]
    files: dict[str, archives.Entry | bytes] = {"etc/passwd": b"root:x:0:0::/:/\n"}

    def link(source: Path) -> tuple[str, archives.Entry]:
        parts, output = sorted(SOURCES.glob(f"{source.stem}/*.c")), scratch / source.stem
        commands.run([*compiler, source, *parts, *linking, "-o", output]).checked()
        return source.stem, archives.program(output.read_bytes())

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        files |= pool.map(link, sorted(set(SOURCES.glob("*.c")) - set(shared)))
    return archives.tar(files)


def command(helper: str) -> list[str]:
    """What `run` needs for a program's name, one of its helpers, and that helper's arguments."""
    program, *rest = helper.split()
    return ["tenants", f"/{program}", "--helper", *rest]


@contextmanager
def started(node: Bulkhead, helper: str, *flags: str) -> Iterator[subprocess.Popen[bytes]]:
    with node.background("run", "--rm", "-i", *flags, *command(helper)) as process:
        assert process.stdout
        assert process.stdout.readline() == b"ready\n"
        yield process
