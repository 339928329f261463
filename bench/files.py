"""The files that both sides run: Debian, the workloads and the container runtimes."""

import shutil
import subprocess
import tarfile
from functools import cache
from pathlib import Path

from bench import CHECKOUT, SOURCES, TIMEOUT
from bench.rows import JOBS

HARNESS = sorted(CHECKOUT.glob("tests/linux/harness*.c"))
WORKLOADS = {
    "osbench": [SOURCES / "osbench.c"],
    "netbench": [SOURCES / "netbench.c"],
    "sieve": [SOURCES / "sieve.c"],
    "growth": [SOURCES / "growth.c"],
    "empty": [SOURCES / "empty.c"],
    "neighbours": [CHECKOUT / "tests/tenants/neighbours.c", *HARNESS],
}


def path_from(script: Path, *arguments: str) -> Path:
    return Path(subprocess.check_output([script, *arguments], text=True, timeout=TIMEOUT).strip())


@cache
def linux_parts() -> Path:
    return path_from(SOURCES / "fetch-linux")


def add_linux_parts(archive: tarfile.TarFile) -> None:
    archive.add(linux_parts() / "modules", "./modules")
    for name in ("crun", "runc", "runsc"):
        archive.add(linux_parts() / name, f"./usr/bin/{name}")
    archive.add(linux_parts() / "libyajl.so.2", "./usr/lib/x86_64-linux-gnu/libyajl.so.2")


def computing_tar(scratch: Path) -> Path:
    return root_tar(scratch, SOURCES / "computing-image")


def root_tar(scratch: Path, image: Path = CHECKOUT / "scripts/network-image") -> Path:
    path = shutil.copyfile(path_from(image), scratch / "root.tar")
    with tarfile.open(path, "a") as archive:
        for name, sources in WORKLOADS.items():
            build = ["cc", "-std=gnu2x", "-O2", "-static", "-pthread", *map(str, sources), "-o"]
            subprocess.run([*build, scratch / name], check=True, timeout=TIMEOUT)
            archive.add(scratch / name, f"./usr/bin/{name}")
        library = ["cc", "-std=gnu2x", "-O2", "-shared", "-fPIC", SOURCES / "network/monotonic.c"]
        subprocess.run(
            [*map(str, library), "-o", scratch / "monotonic.so"], check=True, timeout=TIMEOUT
        )
        archive.add(scratch / "monotonic.so", "./usr/lib/monotonic.so")
        archive.add(SOURCES / "network/servers", "./usr/bin/servers")
        add_linux_parts(archive)
    return path


@cache
def jobs_tar(scratch: Path) -> Path:
    """The image with compilers and ffmpeg. It is large, so only the rows that need it pay."""
    path = shutil.copyfile(path_from(CHECKOUT / "scripts/conformance-image"), scratch / "jobs.tar")
    with tarfile.open(path, "a") as archive:
        archive.add(CHECKOUT / "conformance/programs/jobs", f".{JOBS}")
    return path
