"""Handlers for the tests of functions."""

import os
import random
import secrets
import ssl
import sys
import time
import uuid
from decimal import Decimal
from pathlib import Path

MODULES = {"os": os, "sys": sys, "time": time}
calls = []
print("initialised")


def draw():
    streams = [random.random(), ssl.RAND_bytes(16), os.urandom(16), uuid.uuid4()]
    return [*map(str, streams), secrets.token_hex()]


draw()


def traces(event):
    calls.append(event)
    for folder in ["/tmp", "/dev/shm", "/root"]:
        with Path(folder, "trace").open("a") as file:
            file.write("x")
    files = [len(Path(folder, "trace").read_text()) for folder in ["/tmp", "/dev/shm", "/root"]]
    return {"counts": [len(calls), *files], "random": draw()}


def obey(event, context):
    """Evaluates the event."""
    return eval(event, {"context": context, "Decimal": Decimal, "Path": Path} | MODULES)
