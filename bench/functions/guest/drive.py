"""Takes each series of its argument inside the Linux guest, and prints it as a line of JSON."""

import json
import os
import subprocess
import sys
import time
from dataclasses import asdict
from functools import partial
from pathlib import Path

from bench.functions.series import Call, Series
from bench.functions.workloads import CODE, FORK, WORKLOADS, Workload

BUNDLE = Path("/run/bundle")
FORKS_IN_A_ROUND = 50


def prepare_bundle(workload: Workload) -> None:
    path = BUNDLE / "config.json"
    configuration = json.loads(path.read_text())
    configuration["process"]["args"] = ["/usr/bin/python3", f"{CODE}/call.py", workload.handler]
    path.write_text(json.dumps(configuration))
    (BUNDLE / "event").write_text(json.dumps(workload.event))


def start_container(runtime: str, number: int) -> int:
    streams = [
        (os.POSIX_SPAWN_OPEN, 0, BUNDLE / "event", os.O_RDONLY, 0),
        (
            os.POSIX_SPAWN_OPEN,
            1,
            BUNDLE / str(number),
            os.O_WRONLY | os.O_CREAT | os.O_TRUNC,
            0o600,
        ),
    ]
    command = [f"/usr/bin/{runtime}", "run", "-b", str(BUNDLE), f"call{number}"]
    return os.posix_spawn(command[0], command, os.environ, file_actions=streams)


def containers(runtime: str, count: int) -> list[Call]:
    numbers: dict[int, int] = {}
    ends: list[tuple[int, int, int]] = []
    start = time.monotonic_ns()
    # A container that ends while others are being started is not charged for the wait.
    while len(ends) < count:
        is_starting = len(numbers) < count
        if is_starting:
            number = len(numbers)
            numbers[start_container(runtime, number)] = number
        pid, status = os.waitpid(-1, os.WNOHANG if is_starting else 0)
        if pid in numbers:
            ends.append((numbers[pid], status, time.monotonic_ns() - start))
    if any(status != 0 for _, status, _ in ends):
        raise ChildProcessError("a container failed")
    return [Call((BUNDLE / str(number)).read_text(), elapsed) for number, _, elapsed in ends]


def forks(workload: Workload, _at_once: int) -> list[Call]:
    arguments = [workload.handler, json.dumps(workload.event), str(1 + FORKS_IN_A_ROUND)]
    output = subprocess.check_output(["/usr/bin/python3", f"{CODE}/fork.py", *arguments], text=True)
    lines = [line.partition(" ") for line in output.splitlines()[1:]]
    return [Call(answer, int(elapsed)) for elapsed, _, answer in lines]


def main() -> None:
    workloads = {workload.name: workload for workload in WORKLOADS}
    for series in (Series(**fields) for fields in json.loads(sys.argv[1])):
        workload = workloads[series.workload]
        prepare_bundle(workload)
        try:
            if series.way == FORK:
                series.take(partial(forks, workload))
            else:
                series.take(partial(containers, series.way))
        except (ChildProcessError, subprocess.CalledProcessError, ValueError) as error:
            print(f"{series}: {error}")
        print(json.dumps(asdict(series)), flush=True)


if __name__ == "__main__":
    main()
