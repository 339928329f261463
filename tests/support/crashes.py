"""Rounds in which sqlite3 commits on a volume until something under it is killed."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from support.commands import Result, is_alive, wait_until
from support.node import Bulkhead, temporary_bulkhead
from support.power_cut import PowerSupply

KINDS = ["qemu", "file_server", "driver", "power"]
JOURNAL_MODES = ["delete", "wal"]
VOLUME = "ledger"

# Each commit adds a row, and replaces the oldest of some large ones, whose IDs give their text.
LARGE_ROWS = 16
TEXT = "replace(hex(zeroblob(id * 7919 % 2000)), '00', id || ',')"
PREPARE = """
.output /dev/null
PRAGMA journal_mode = {mode};
PRAGMA synchronous = full;
PRAGMA wal_autocheckpoint = 25;
.output stdout
CREATE TABLE IF NOT EXISTS commits (id INTEGER PRIMARY KEY, tag UNIQUE);
CREATE TABLE IF NOT EXISTS large (slot INTEGER PRIMARY KEY, id, text);
"""
COMMIT = (
    "BEGIN; INSERT INTO commits (tag) VALUES (randomblob(16)); "
    f"REPLACE INTO large SELECT id % {LARGE_ROWS}, id, {TEXT} "
    "FROM commits WHERE id = last_insert_rowid(); "
    "COMMIT; SELECT max(id) FROM commits;"
)
WRITER = '{ echo "$1"; yes "$2"; } | sqlite3 -bail "$0"'
CHECK = f"""
PRAGMA journal_mode;
PRAGMA integrity_check;
SELECT count(*), max(id) FROM commits;
SELECT count(*) FROM large WHERE text = {TEXT}
    AND id > (SELECT max(id) FROM commits) - {LARGE_ROWS};
"""


class Writer:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.process = process
        self.acknowledged: list[int] = []
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def await_commits(self, count: int) -> None:
        goal = len(self.acknowledged) + count
        wait_until(
            lambda: len(self.acknowledged) >= goal or not self._reader.is_alive(), "it commits"
        )
        assert len(self.acknowledged) >= goal, self.end()

    def end(self) -> Result:
        assert self.process.stderr
        errors = self.process.stderr.read().decode()
        self._reader.join()
        return Result(self.process.wait(), err=errors)

    def _read(self) -> None:
        assert self.process.stdout
        self.acknowledged.extend(int(line) for line in self.process.stdout if line.endswith(b"\n"))


@dataclass
class Crashes:
    node: Bulkhead
    power: PowerSupply
    random: Random = field(default_factory=Random)
    commits: int = 0
    discarded_sectors: int = 0
    # The commits that each database had when it was last checked.
    _found: dict[str, int] = field(default_factory=dict)

    def round(self, kind: str, mode: str) -> None:
        self._start_node()
        status, found = self.node.status(), self._found.pop(mode, None)
        command = ["sh", "-c", WRITER, f"/data/{mode}.db", PREPARE.format(mode=mode), COMMIT]
        flags = ["--rm", "--name", "writer", "-v", f"{VOLUME}:/data"]
        with self.node.background("run", *flags, "storage", *command) as process:
            writer = Writer(process)
            writer.await_commits(1)
            time.sleep(self.random.uniform(0, 0.15))
            assert process.poll() is None, writer.end()
            getattr(self, f"_kill_{kind}")(writer, status)
        assert found in (None, writer.acknowledged[0] - 1), f"{found} commits were there before"
        self.commits += len(writer.acknowledged)
        self._check(mode, writer.acknowledged[-1])

    def _check(self, mode: str, acknowledged: int) -> None:
        self._start_node()
        command = ["storage", "sqlite3", f"/data/{mode}.db", CHECK]
        report = self.node.run("-v", f"{VOLUME}:/data", *command).checked().splitlines()
        assert report[:2] == [mode, "ok"], report
        count, last = map(int, report[2].split("|"))
        assert count == last >= acknowledged, f"{count} commits up to {last}, of {acknowledged}"
        assert int(report[3]) == min(last, LARGE_ROWS), f"only {report[3]} large rows are right"
        self._found[mode] = last

    def _start_node(self) -> None:
        self.node("node", "start", "--cpus", "2", "--memory", "512m").checked()

    def _kill_qemu(self, writer: Writer, status: dict[str, int]) -> None:
        os.kill(status["qemu_pid"], signal.SIGKILL)
        _await_loss(writer, status)
        self.power.carry_over()

    def _kill_file_server(self, writer: Writer, status: dict[str, int]) -> None:
        self.node("volume", "kill", VOLUME).checked()
        try:
            writer.process.wait(0.5)
        except subprocess.TimeoutExpired:
            # With a WAL, sqlite3 may try for ten seconds to get a lock.
            self.node("kill", "writer")
        assert (ending := writer.end()).code in (1, 137), ending
        assert self.node.status()["qemu_pid"] == status["qemu_pid"]

    def _kill_driver(self, writer: Writer, status: dict[str, int]) -> None:
        self.node("node", "restart-driver", "disk").checked()
        restarts = status["disk_restarts"] + 1
        wait_until(lambda: self.node.status()["disk_restarts"] == restarts, "it has restarted")
        writer.await_commits(3)
        self.node("kill", "writer").checked()
        ending = writer.end()
        assert ending == Result(137, err="bulkhead: the compartment was killed\n"), ending

    def _kill_power(self, writer: Writer, status: dict[str, int]) -> None:
        # A cut with nothing to lose would be no more than a killed QEMU.
        def is_frozen_at_risk() -> bool:
            _freeze(status["pid"])
            if self.power.at_risk():
                return True
            os.kill(status["pid"], signal.SIGCONT)
            return False

        wait_until(is_frozen_at_risk, "a write is not yet durable")
        for victim in ("qemu_pid", "pid"):
            os.kill(status[victim], signal.SIGKILL)
        _await_loss(writer, status)
        discarded = self.power.cut(self.random)
        assert discarded > 0
        self.discarded_sectors += discarded


def _freeze(pid: int) -> None:
    def is_still(thread: Path) -> bool:
        try:
            return (thread / "stat").read_text().rpartition(") ")[2][0] in "TZX"
        except (FileNotFoundError, ProcessLookupError):
            return True

    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: all(map(is_still, Path(f"/proc/{pid}/task").iterdir())), "it has stopped")


def _await_loss(writer: Writer, status: dict[str, int]) -> None:
    assert (ending := writer.end()).code == 125, ending
    wait_until(lambda: not (is_alive(status["pid"]) or is_alive(status["qemu_pid"])), "both end")


@contextmanager
def crashing_node(image: Path, scratch: Path) -> Iterator[Crashes]:
    with temporary_bulkhead() as node:
        node("import", image, "storage").checked()
        # It is small, so that its blocks are soon used again.
        node("volume", "create", "--size", "64m", VOLUME).checked()
        power = PowerSupply(node.home / "volumes" / VOLUME / "disk", scratch / "journal")
        node.environment = power.environment()
        yield Crashes(node, power)
