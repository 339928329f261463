"""The profiler names what a node is busy with."""

import os
import sys
from xml.etree import ElementTree

from support import CHECKOUT, commands


def test_it_sees_the_kernel_and_the_personality(busybox, tmp_path):
    # A node of its own, whose clock may fall behind.
    node = busybox
    node("node", "start", "--cpus", "2", "--memory", "256m").checked()
    # Each round makes the kernel zero and copy pages, and the personality fill a buffer.
    script = "busybox dd if=/dev/zero of=/dev/shm/file bs=1M count=8 2> /dev/null"
    work = [node.binary, "run", "--rm", "busybox", "sh", "-c", "; ".join([script] * 20)]
    profile = [sys.executable, "-m", "bench.profile", "-o", tmp_path / "out.svg", "--", *work]
    commands.run(
        profile, cwd=CHECKOUT, env=os.environ | {"BULKHEAD_HOME": str(node.home)}
    ).checked()
    titles = ElementTree.parse(tmp_path / "out.svg").iterfind(".//{*}title")
    names = {title.text.rpartition(": ")[0] for title in titles}
    assert {"kernel", "personality"} <= names
    assert any("dispatch" in name for name in names)
