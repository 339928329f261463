"""The build with no features, which `scripts/smallest` makes."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from support import commands
from support.node import TARGET

BINARY = TARGET / "smallest/bulkhead"
BUILT = TARGET / "embedded-no-folders-no-network-no-snapshots-no-volumes"
NODE = BUILT / "x86_64-unknown-none/small-node"
LEFT_OUT = {
    "kernel": r"Cloning::(new|advance)",
    "supervisor": r"::(disks|switch|network)::\w+::(start|open)|Template::(take|start_clone)",
    "personality": r"storage::(folder|volume)::\w+ as|bulkhead_disk::|keep_still",
}


@pytest.fixture
def smallest(busybox):
    return replace(busybox, binary=BINARY)


def test_its_node_takes_at_most_a_megabyte_and_a_half(smallest):
    smallest("node", "start").checked()
    descriptors = Path(f"/proc/{smallest.status()['qemu_pid']}/fd").iterdir()
    loaded = [it for it in descriptors if re.match("/memfd:(kernel|bundle)", str(it.readlink()))]
    sizes = [each.stat().st_size for each in loaded]
    assert len(sizes) == 2
    assert sum(sizes) <= 1_500_000


def test_a_node_of_16_mib_runs_busybox_every_time(smallest):
    for _ in range(20):
        smallest("node", "start", "--memory", "16m").checked()
        assert smallest.run("busybox", "sh", "-c", "cat /etc/group | wc -l").checked() == "2\n"
        smallest("node", "stop").checked()


def test_what_is_left_out_has_no_device_and_is_refused_by_name(smallest):
    running = smallest.detach("sleep 1000")
    assert smallest.status()["features"] == []
    devices = {each["name"] for each in smallest.qmp("x-query-virtio")}
    assert devices == {"virtio-serial", "virtio-balloon", "virtio-pmem"}
    for feature, command in [
        ("network", "run -p 80 busybox true"),
        ("network", "network create shop"),
        ("volumes", "run -v data:/data busybox true"),
        ("volumes", "run --storage-opt size=1g busybox true"),
        ("volumes", "volume create data"),
        ("folders", "run -v .:/here busybox true"),
        ("snapshots", f"snapshot {running} frozen"),
    ]:
        result = smallest(*command.split())
        assert (result.code != 0, f"`--features {feature}`" in result.err) == (True, True)


def test_what_is_left_out_leaves_no_code():
    programs = {path.name for path in NODE.iterdir() if path.is_file() and not path.suffix}
    assert programs - {".cargo-lock"} == {*LEFT_OUT, "channel-driver", "balloon-driver"}
    for program, pattern in LEFT_OUT.items():
        symbols = commands.run(["nm", "--demangle", NODE / program]).checked()
        assert not re.findall(f".*(?:{pattern}).*", symbols)
