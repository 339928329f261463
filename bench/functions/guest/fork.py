"""fork.py MODULE.FUNCTION EVENT COUNT: a warm Python that forks for each call.

It prints each call's nanoseconds and answer.
"""

import gc
import json
import os
import sys
import time

module, function = sys.argv[1].split(".")
handler = getattr(__import__(module), function)
event, count = sys.argv[2].encode(), int(sys.argv[3])
(events_out, events_in), (answers_out, answers_in) = os.pipe(), os.pipe()


def answer() -> None:
    os.write(answers_in, json.dumps(handler(json.loads(os.read(events_out, 4096)), None)).encode())


# As in a template, a rehearsal fills the interpreter's caches, and no collection copies pages.
os.write(events_in, event)
answer()
os.read(answers_out, 4096)
gc.freeze()

lines = []
for _ in range(count):
    os.write(events_in, event)
    start = time.monotonic_ns()
    if (child := os.fork()) == 0:
        answer()
        os._exit(0)
    _, status = os.waitpid(child, 0)
    elapsed = time.monotonic_ns() - start
    if status != 0:
        sys.exit("the child failed")
    lines.append(f"{elapsed} {os.read(answers_out, 4096).decode()}")
print("\n".join(lines))
