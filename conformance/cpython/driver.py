"""driver.py MODULE: runs in the image, and reports each case of one module of CPython's suite.

It sets up what `python3 -m test` would. Unlike that, it loses only the one case to a crash or a
hang: run again, it takes up the cases that have not started. If /cases exists, it runs only those.
"""

import faulthandler
import fcntl
import gc
import importlib
import os
import re
import signal
import sys
import termios
import unittest
from collections.abc import Iterator
from pathlib import Path
from typing import Any

OTHER_PROTOCOLS = re.compile(
    r"test_socket\.\w*(VSOCK|UDPLITE|CANTest|ISOTP|J1939|RDS|TIPC|SCTP|Bluetooth|QIPCRTR|CryptoAPI)"
)
# Elsewhere this resource means hosts on the internet. Here it means the loopback.
NEEDS_NETWORK = {"test_socketserver"}
NEEDS_TERMINAL = {"test_ioctl"}
SECONDS_FOR_A_CASE = 300

CHOSEN = Path("/cases")
STARTED = Path("/started")
# Marks a run that has started no case yet.
STUCK = Path("/stuck")


class Reporter(unittest.TextTestResult):
    def startTestRun(self) -> None:
        # Cases replace the standard streams, and their children inherit this object.
        self.reports, self.pid = os.dup(1), os.getpid()
        self.started = os.open(STARTED, os.O_WRONLY | os.O_APPEND)

    def report(self, outcome: str, test: unittest.TestCase) -> None:
        if os.getpid() == self.pid:
            os.write(self.reports, f"\n@@ {outcome} {test.id()}\n".encode())

    def startTest(self, test: unittest.TestCase) -> None:
        os.write(self.started, f"{test.id()}\n".encode())
        STUCK.unlink(missing_ok=True)
        self.report("failed", test)
        faulthandler.dump_traceback_later(SECONDS_FOR_A_CASE, exit=True, file=2)
        super().startTest(test)

    def stopTest(self, test: unittest.TestCase) -> None:
        super().stopTest(test)
        # Now, since a later case may crash.
        if self.errors or self.failures:
            self.printErrors()
            self.errors.clear()
            self.failures.clear()

    def addSuccess(self, test: unittest.TestCase) -> None:
        super().addSuccess(test)
        self.report("passed", test)

    def addExpectedFailure(self, test: unittest.TestCase, err: Any) -> None:
        super().addExpectedFailure(test, err)
        self.report("passed", test)

    def addSkip(self, test: unittest.TestCase, reason: str) -> None:
        super().addSkip(test, reason)
        self.report("skipped", test)


def flatten(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for each in suite:
        yield from flatten(each) if isinstance(each, unittest.TestSuite) else [each]


def remaining(module: str) -> unittest.TestSuite:
    loaded = unittest.defaultTestLoader.loadTestsFromModule(importlib.import_module(module))
    cases = {case.id(): case for case in flatten(loaded) if not OTHER_PROTOCOLS.search(case.id())}
    wanted = set(CHOSEN.read_text().splitlines() if CHOSEN.exists() else cases)
    wanted -= set(STARTED.read_text().splitlines())
    return unittest.TestSuite(case for name, case in cases.items() if name in wanted)


def take_terminal() -> None:
    os.setsid()
    _, terminal = os.openpty()
    fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
    # The terminal hangs up when this process, which holds its other side, exits.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)


def main(module: str) -> None:
    if STUCK.exists():
        return
    STUCK.touch()
    STARTED.touch()
    support: Any = importlib.import_module("test.support")
    support.use_resources = ["network"] if module in NEEDS_NETWORK else []
    support.verbose = 0
    # As `python3 -m test --timeout` lengthens them for a slow machine.
    support.LOOPBACK_TIMEOUT, support.SHORT_TIMEOUT = 40, 120
    faulthandler.enable()
    if module in NEEDS_TERMINAL:
        take_terminal()
    with importlib.import_module("test.support.os_helper").temp_cwd(f"/tmp/test_{os.getpid()}"):
        reporter: Any = Reporter
        runner = unittest.TextTestRunner(sys.stderr, verbosity=2, resultclass=reporter)
        cases = remaining(f"test.{module}")
        # Thousands of cases collect garbage, and would spend most of their time on what is loaded.
        gc.collect()
        gc.freeze()
        runner.run(cases)


if __name__ == "__main__":
    main(sys.argv[1])
