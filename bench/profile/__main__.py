"""Watches the running node of $BULKHEAD_HOME while a command runs, and draws a flame graph."""

import argparse
import os
import sys
from collections import Counter
from pathlib import Path

from bench import TARGET
from bench.monitor import monitor_at
from bench.profile import flames, sampler, tracer
from bench.profile.symbols import Programs

NODE = TARGET / "embedded/x86_64-unknown-none/node"


def main() -> None:
    parser = argparse.ArgumentParser("python3 -m bench.profile", description=__doc__)
    add = parser.add_argument
    add("-o", "--output", type=Path, default=TARGET / "profile.svg")
    add("--exact", action="store_true", help="count every instruction, in place of sampling time")
    add("command", nargs="+", help="write `--` before it")
    options = parser.parse_args()
    socket = Path(os.environ.get("BULKHEAD_HOME", "")) / "node/qmp.sock"
    if not socket.exists():
        sys.exit("error: set BULKHEAD_HOME, and run `bulkhead node start` first")

    programs, watch = Programs(NODE), tracer.watch if options.exact else sampler.watch
    with monitor_at(socket) as monitor:
        samples, status = watch(monitor, programs, options.command)

    stacks = programs.stacks(samples)
    options.output.write_text(flames.svg(stacks))
    folded = (f"{';'.join(stack)} {count}\n" for stack, count in sorted(stacks.items()))
    options.output.with_suffix(".folded").write_text("".join(folded))
    innermost: Counter[str] = Counter()
    for stack, count in stacks.items():
        innermost[": ".join([stack[0], *stack[1:][-1:]])] += count
    for name, count in innermost.most_common(15):
        print(f"{count / stacks.total():6.1%}  {name}", file=sys.stderr)
    what = "instructions" if options.exact else "samples of busy CPUs"
    print(f"{stacks.total():,} {what} are in {options.output}", file=sys.stderr)
    sys.exit(status)


if __name__ == "__main__":
    main()
