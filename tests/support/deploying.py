"""Deploying and calling functions with the `fn` commands."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from support import CHECKOUT
from support.commands import Argument, Result
from support.node import Bulkhead

HANDLERS = CHECKOUT / "tests/handlers"
# Under emulation on a busy host, Lambda's three seconds are soon over.
PATIENT = ("--timeout", "60")


def deploy(node: Bulkhead, name: str, handler: str, *flags: Argument) -> None:
    """With the code in tests/handlers."""
    code = ("--code", HANDLERS, "--handler", handler)
    node("fn", "deploy", name, "--image", "runtimes", *code, *PATIENT, *flags).checked()


def deploy_files(node: Bulkhead, name: str, files: Mapping[str, str], *flags: Argument) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        for path, text in files.items():
            Path(folder, path).write_text(text)
        return node("fn", "deploy", name, "--code", folder, *PATIENT, *flags)


def deploy_script(node: Bulkhead, name: str, script: str, *flags: Argument) -> None:
    """Its runtime, which starts at once, answers with what a shell script prints for `$EVENT`."""
    files = {"bootstrap": (HANDLERS / "runtime.sh").read_text(), "handler.sh": script}
    deploy_files(node, name, files, "--image", "busybox", *flags).checked()


def call(node: Bulkhead, name: str, event: object = None) -> Any:
    return json.loads(node("fn", "invoke", name, "-", stdin=json.dumps(event).encode()).checked())


def error_of(node: Bulkhead, name: str, event: object = None) -> Any:
    result = node("fn", "invoke", name, json.dumps(event))
    assert (result.code, result.err) == (1, ""), result
    return json.loads(result.out)


def row(node: Bulkhead, name: str) -> Any:
    return next(each for each in node.rows("fn", "ls") if each["name"] == name)
