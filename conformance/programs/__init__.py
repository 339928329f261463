"""Real programs do real work. Each script in jobs/ checks its own result, and is one case."""

import os
import subprocess
from pathlib import Path

from conformance.suite import NOBODY, Group, Suite
from support.archives import Entry, Files, program

HERE = Path(__file__).parent
JOBS = HERE / "jobs"

# A process that is not root takes another way into the personality, and back.
ALSO_AS_NOBODY = ["c-build", "gdb", "git", "java", "musl", "node", "procps", "sqlite", "strace"]

MEBIBYTES = "512"
CPU_LIMITS = {"quota": ["--cpus", "1"], "set": ["--cpuset-cpus", "1"]}


def files_under(top: Path, target: str) -> Files:
    def entry(path: Path) -> Entry | bytes:
        return program(path.read_bytes()) if os.access(path, os.X_OK) else path.read_bytes()

    paths = sorted(path for path in top.rglob("*") if path.is_file())
    return {f"{target}/{path.relative_to(top)}": entry(path) for path in paths}


def wheels() -> Files:
    folder = subprocess.check_output([HERE / "fetch-wheels"], text=True)
    return files_under(Path(folder.strip()), "jobs/wheels")


def groups() -> list[Group]:
    files = files_under(JOBS, "jobs")
    names = sorted(path.name for path in JOBS.iterdir() if path.is_file() and not path.suffix)
    as_root = [
        Group(name, [f"/jobs/{name}"], {**files, **wheels()} if name == "pip-numpy" else files)
        for name in names
        if name != "limits"
    ]
    as_nobody = [
        Group(f"{name}-as-nobody", [*NOBODY, f"/jobs/{name}"], files) for name in ALSO_AS_NOBODY
    ]
    limited = [
        Group(
            f"limits-{kind}",
            ["/jobs/limits", MEBIBYTES, kind],
            files,
            flags=["--memory", f"{MEBIBYTES}m", *flags],
            on_linux=False,
        )
        for kind, flags in CPU_LIMITS.items()
    ]
    return [*as_root, *as_nobody, *limited]


SUITE = Suite(groups, least_share=1.0)
