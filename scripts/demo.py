"""Runs in a compartment for `make run`: threads, processes, pipes and files."""

import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


release = Path("/etc/debian_version").read_text().strip()
print(f"Python {sys.version.split()[0]} from Debian {release}, as process {os.getpid()}")
print(f"of a compartment with {os.cpu_count()} CPUs and no Linux kernel under it.\n")

sources = sorted(Path(json.__file__).parent.glob("*.py"))
with ThreadPoolExecutor(4) as threads:
    digests = set(threads.map(sha256, sources))
print(f"threads   hashed the {len(digests)} files of the json package")

pipeline = "ls /usr/bin | sort | wc -l"
print(f"pipeline  {pipeline}: {subprocess.getoutput(pipeline)}", flush=True)

note = Path("/note.json")
if (child := os.fork()) == 0:
    note.write_text(json.dumps({"pid": os.getpid(), "parent": os.getppid()}))
    os._exit(0)
os.waitpid(child, 0)
print(f"fork      a child wrote {note.read_text()} to this compartment's own {note}")
