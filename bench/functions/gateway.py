"""Deploys functions, and calls them through `bulkhead fn serve` on loopback."""

import http.client
import json
import re
import subprocess
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench import TIMEOUT
from bench.bulkhead_side import BINARY, BulkheadSide
from bench.functions.series import Call
from bench.functions.workloads import Workload
from bench.machine import Machine


class CallError(Exception):
    pass


FAILURES = (CallError, OSError, http.client.HTTPException, subprocess.SubprocessError)


def explain(error: Exception) -> str:
    return f"{error}\n{getattr(error, 'output', None) or ''}".strip()


@dataclass(frozen=True)
class Gateway:
    side: BulkheadSide
    code: Path
    address: str

    @contextmanager
    def deployed(self, workload: Workload, *flags: str) -> Iterator[None]:
        what = ["--image", "bench", "--code", str(self.code), "--handler", workload.handler]
        self.side.bulkhead("fn", "deploy", workload.name, *what, "--timeout", "300", *flags)
        try:
            yield
        finally:
            self.side.bulkhead("fn", "rm", workload.name)

    def call(self, workload: Workload, count: int) -> list[Call]:
        """Makes that many calls at once, and times each from the moment that they are released."""
        if count == 1:
            return [self._call(workload, time.monotonic_ns())]
        start: list[int] = []
        barrier = threading.Barrier(count, lambda: start.append(time.monotonic_ns()))

        def call_with_the_others(_: int) -> Call:
            barrier.wait()
            return self._call(workload, start[0])

        with ThreadPoolExecutor(count) as pool:
            return list(pool.map(call_with_the_others, range(count)))

    def _call(self, workload: Workload, start: int) -> Call:
        path = f"/2015-03-31/functions/{workload.name}/invocations"
        with closing(http.client.HTTPConnection(self.address, timeout=TIMEOUT)) as connection:
            connection.request("POST", path, json.dumps(workload.event).encode())
            response = connection.getresponse()
            answer = response.read().decode()
            elapsed = time.monotonic_ns() - start
        if response.status != 200 or "X-Amz-Function-Error" in response.headers:
            raise CallError(f"status {response.status}: {answer}")
        report = dict(re.findall(r"(\w+)=(\d+)", response.headers["X-Bulkhead-Report"]))
        return Call(answer, elapsed, int(report["life"]), int(report["peak"]))


@contextmanager
def serving(side: BulkheadSide, machine: Machine, code: Path) -> Iterator[Gateway]:
    with side.using(machine):
        side.start(machine)
        with _listening(side) as address:
            yield Gateway(side, code, address)


@contextmanager
def _listening(side: BulkheadSide) -> Iterator[str]:
    command = [str(BINARY), "fn", "serve", "--listen", "127.0.0.1:0"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=side.environment, stdout=pipe, text=True) as serve:
        try:
            assert serve.stdout
            if not (address := serve.stdout.readline().partition("http://")[2].strip()):
                raise CallError("the gateway did not start")
            yield address
        finally:
            serve.kill()
