"""Not timed. It holds its instance, so that each call of a burst needs another."""

import os
import time

instance = ""


def handler(event: dict[str, float], context: object) -> str:
    global instance
    instance = instance or os.urandom(8).hex()
    time.sleep(event["seconds"])
    return instance
