"""A link that loses and reorders frames. Not every kernel has netem, so it is a thread."""

import os
import random
import select
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from support.namespace import Namespace

LOSS = 0.02
REORDERING = 0.05
# A frame is held back until this many have passed it, or the link is idle for these seconds.
OVERTAKERS = 2
IDLE = 0.005


@dataclass
class Direction:
    sink: int
    lost: int = 0
    reordered: int = 0
    held: bytes = b""
    overtakers: int = 0
    dice: random.Random = field(default_factory=lambda: random.Random(1))

    def carry(self, frame: bytes) -> None:
        luck = self.dice.random()
        if luck < LOSS:
            self.lost += 1
        elif luck < LOSS + REORDERING and not self.held:
            self.held, self.overtakers = frame, 0
        else:
            self._deliver(frame)
            self.overtakers += 1
            if self.held and self.overtakers == OVERTAKERS:
                self.reordered += 1
                self.release()

    def release(self) -> None:
        if self.held:
            self._deliver(self.held)
            self.held = b""

    def _deliver(self, frame: bytes) -> None:
        with suppress(OSError):
            os.write(self.sink, frame)


@contextmanager
def lossy_link(host: Namespace, tap: str, address: str) -> Iterator[list[Direction]]:
    """Makes `tap`, and puts the host's `address`, which has a prefix, at the far end of it.

    tap -- bridge -- near -- this thread -- far
    """
    near, far = host.open_tap("near"), host.open_tap("far")
    directions = {near: Direction(far), far: Direction(near)}
    done = threading.Event()

    def relay() -> None:
        while not done.is_set():
            ready, _, _ = select.select(list(directions), [], [], IDLE)
            for source, direction in directions.items():
                if source in ready:
                    direction.carry(os.read(source, 1 << 16))
                elif not ready:
                    direction.release()

    # With ARP, the bridge would answer for the host and make a short cut.
    host.ip("link add joint arp off up type bridge", f"tuntap add {tap} mode tap")
    host.ip(f"link set {tap} master joint up", "link set near master joint up")
    host.ip(f"address add {address} dev far", "link set far up")
    thread = threading.Thread(target=relay)
    thread.start()
    try:
        yield list(directions.values())
    finally:
        done.set()
        thread.join()
        os.close(near)
        os.close(far)
        host.ip(f"link delete {tap}", "link delete joint")
