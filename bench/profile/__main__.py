"""Samples the running node of $BULKHEAD_HOME while a command runs, and draws a flame graph."""

import argparse
import os
import random
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from bench import TARGET
from bench.profile import flames, symbols
from bench.profile.sampler import Sample, monitor_of

NODE = TARGET / "embedded/x86_64-unknown-none/node"
# The mean time that the node runs between samples. It varies, so as not to keep step with a timer.
PAUSE = 0.002


def main() -> None:
    parser = argparse.ArgumentParser("python3 -m bench.profile", description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=TARGET / "profile.svg")
    parser.add_argument("command", nargs="+", help="write `--` before it")
    options = parser.parse_args()
    home = Path(os.environ.get("BULKHEAD_HOME", ""))
    if not (home / "node/qmp.sock").exists():
        sys.exit("error: set BULKHEAD_HOME, and run `bulkhead node start` first")

    samples: Counter[Sample] = Counter()
    with monitor_of(home) as monitor, subprocess.Popen(options.command) as command:
        while command.poll() is None:
            time.sleep(random.expovariate(1 / PAUSE))
            samples.update(monitor.sample())

    stacks = symbols.stacks(samples, NODE)
    options.output.write_text(flames.svg(stacks))
    innermost: Counter[str] = Counter()
    for stack, count in stacks.items():
        innermost[": ".join([stack[0], *stack[1:][-1:]])] += count
    for name, count in innermost.most_common(15):
        print(f"{count / stacks.total():6.1%}  {name}", file=sys.stderr)
    print(f"{stacks.total()} samples of busy CPUs are in {options.output}", file=sys.stderr)
    sys.exit(command.returncode)


if __name__ == "__main__":
    main()
