"""Small images for pods, made of Debian's programs, since no test may reach a public registry."""

import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from support import CHECKOUT

PAUSE = "registry.test/pause:1"
BUSYBOX = "registry.test/busybox:1"
PATH = "PATH=/usr/sbin:/bin"


@dataclass(frozen=True)
class Image:
    layers: Sequence[bytes]
    # Its configuration, such as `Cmd` and `User`.
    settings: dict[str, Any] = field(default_factory=dict)


@cache
def built(script: str) -> Path:
    return Path(subprocess.check_output([CHECKOUT / "scripts" / script], text=True).strip())


def layer(name: str) -> bytes:
    return (built("pod-layers") / f"{name}.tar").read_bytes()


def pause() -> Image:
    return Image([layer("pause")], {"Entrypoint": ["/pause"], "User": "65535:65535"})


def busybox(*more: bytes, **settings: Any) -> Image:
    return Image([layer("busybox"), *more], {"Env": [PATH], "Cmd": ["sh"], **settings})
