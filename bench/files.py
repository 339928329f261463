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
    "empty": [SOURCES / "empty.c"],
    "neighbours": [CHECKOUT / "tests/tenants/neighbours.c", *HARNESS],
}


def path_from(script: Path, *arguments: str) -> Path:
    return Path(subprocess.check_output([script, *arguments], text=True, timeout=TIMEOUT).strip())


@cache
def linux_parts() -> Path:
    return path_from(SOURCES / "fetch-linux")


def add_runtimes(archive: tarfile.TarFile) -> None:
    for name in ("crun", "runc", "runsc"):
        archive.add(linux_parts() / name, f"./usr/bin/{name}")
    archive.add(linux_parts() / "libyajl.so.2", "./usr/lib/x86_64-linux-gnu/libyajl.so.2")


def root_tar(scratch: Path) -> Path:
    path = shutil.copyfile(path_from(CHECKOUT / "scripts/network-image"), scratch / "root.tar")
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
        archive.add(linux_parts() / "modules", "./modules")
        add_runtimes(archive)
    return path


@cache
def jobs_tar(scratch: Path) -> Path:
    """The image with compilers and ffmpeg. It is large, so only the rows that need it pay."""
    path = shutil.copyfile(path_from(CHECKOUT / "scripts/conformance-image"), scratch / "jobs.tar")
    with tarfile.open(path, "a") as archive:
        archive.add(CHECKOUT / "conformance/programs/jobs", f".{JOBS}")
    return path
