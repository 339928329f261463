"""The profiler names what a node is busy with."""

import os
import sys
from xml.etree import ElementTree

from support import CHECKOUT, commands


def profile(node, tmp_path, flags, *command):
    """The names in the flame graph."""
    node("node", "start", "--cpus", "2", "--memory", "256m").checked()
    work = [node.binary, "run", "--rm", "busybox", *command]
    profiler = [sys.executable, "-m", "bench.profile", *flags, "-o", tmp_path / "out.svg", "--"]
    environment = os.environ | {"BULKHEAD_HOME": str(node.home)}
    commands.run([*profiler, *work], cwd=CHECKOUT, env=environment).checked()
    titles = ElementTree.parse(tmp_path / "out.svg").iterfind(".//{*}title")
    return {title.text.rpartition(": ")[0] for title in titles}


# Each has a node of its own, whose clock may fall behind.


def test_samples_show_the_kernel_and_the_personality(busybox, tmp_path):
    # Each round makes the kernel zero and copy pages, and the personality fill a buffer.
    script = "busybox dd if=/dev/zero of=/dev/shm/file bs=1M count=8 2> /dev/null"
    names = profile(busybox, tmp_path, [], "sh", "-c", "; ".join([script] * 20))
    assert {"kernel", "personality"} <= names
    assert any("dispatch" in name for name in names)


def test_an_exact_count_shows_even_the_tasks_that_hardly_run(busybox, tmp_path):
    names = profile(busybox, tmp_path, ["--exact"], "busybox", "true")
    assert {"kernel", "supervisor", "channel-driver", "personality", "a Linux program"} <= names
