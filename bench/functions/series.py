"""A series of like calls, and how it is taken. The Linux guest runs this too."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Call:
    """Nanoseconds and bytes. Only Bulkhead reports the last two."""

    answer: str
    time: int
    life: int | None = None
    peak: int | None = None


@dataclass
class Series:
    """It goes on until it has had that many rounds, and has lasted that long."""

    workload: str
    way: str
    at_once: int
    rounds: int
    seconds: float
    times: list[int] = field(default_factory=list)
    lives: list[int] = field(default_factory=list)
    peaks: list[int] = field(default_factory=list)
    # The different ones, as canonical JSON.
    answers: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.workload}, {self.way}, {self.at_once} at once"

    def take(self, run_round: Callable[[int], Sequence[Call]]) -> None:
        """`run_round(n)` makes n calls at once. If it raises, the series stays empty."""
        # This one fills the page cache, and the emulator's cache of code.
        if self.at_once == 1:
            run_round(1)
        calls: list[Call] = []
        rounds, end = 0, time.monotonic() + self.seconds
        while rounds < self.rounds or time.monotonic() < end:
            calls += run_round(self.at_once)
            rounds += 1
        answers = {json.dumps(json.loads(call.answer), sort_keys=True) for call in calls}
        self.answers = sorted(answers)
        self.times = [call.time for call in calls]
        self.lives = [call.life for call in calls if call.life is not None]
        self.peaks = [call.peak for call in calls if call.peak is not None]
