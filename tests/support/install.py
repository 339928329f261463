"""Runs `cargo install`."""

import os
import shutil
from pathlib import Path

from support import CHECKOUT, commands
from support.node import TARGET

BUILD_TIMEOUT = 900


def install(root: Path, *source: str) -> Path:
    # In the usual target folder, an install would replace the binary that other tests are using.
    # A copy of it still saves building again. An old copy would not do: Cargo takes whatever it has
    # built from a git URL for current.
    target = TARGET / "install"
    shutil.rmtree(target, ignore_errors=True)
    for part in ("release", "embedded"):
        if (TARGET / part).exists():
            shutil.copytree(TARGET / part, target / part)
    command = ["cargo", "install", "--locked", "--root", str(root), *source]
    environment = os.environ | {"CARGO_TARGET_DIR": str(target)}
    commands.run(command, timeout=BUILD_TIMEOUT, cwd=CHECKOUT, env=environment).checked()
    shutil.rmtree(target)
    assert [path.name for path in (root / "bin").iterdir()] == ["bulkhead"]
    return root / "bin/bulkhead"
