"""Random Linux calls, service messages and rings harm nobody but their sender.

`FUZZ_SECONDS=N pytest -s` runs each test for that long from random seeds. `FUZZ_SEED` replays one.
"""

import random
import struct
from collections import Counter

import pytest

from support import fuzzing, tenants
from support.fuzzing import IS_SHORT, NETWORK, REPLAYED, harming_nobody

LIMITS = ["--pids-limit", "100", "--storage-opt", "size=16m"]
# Files spill and calls run short in this, and what outlasts its process may leave nothing.
SCARCE = "16m"
# For one seed. A replay must get as far as the run that it repeats, even if it is slower.
MILLISECONDS = 2500 if IS_SHORT else 30_000 if REPLAYED else 10_000
# No compartment has the authority for these, or they answer only with errors.
NEVER_SUCCEED = {
    *("settimeofday", "clock_settime", "sethostname", "setdomainname", "open_by_handle_at"),
    *("pkey_alloc", "pkey_free", "restart_syscall", "io_cancel", "process_madvise"),
}
# The services' fuzzers that may wreck their own compartments, and the others.
RECKLESS = ["channel", "kernel"]
CAREFUL = ["port", "disk_ring", "volume"]


@pytest.fixture
def node(net, tenants_tar):
    """The node on the private host, which no packet can leave."""
    if "tenants" not in net("images").checked():
        net("import", tenants_tar, "tenants").checked()
    fuzzing.start_drivers(net)
    yield net
    if compartments := net("ps", "-aq").checked().split():
        net("rm", "-f", *compartments).checked()
    net("volume", "rm", *net("volume", "ls", "-q").checked().split()).checked()


def new_volume(node):
    node("volume", "rm", "fuzzed")
    node("volume", "create", "--size", "64m", "fuzzed").checked()
    return ["-v", "fuzzed:/volume"]


@pytest.fixture
def small_folder(host, tmp_path):
    """Makes an empty folder on the private host, too small for `fallocate` to fill a real disk."""

    def renew():
        host.configure("umount", "--lazy", str(tmp_path))
        host.configure(*mount)
        return ["-v", f"{tmp_path}:/folder"]

    options = "size=32m,nr_inodes=9999,nodev,nosuid"
    mount = ["mount", "-t", "tmpfs", "-o", options, "small", str(tmp_path)]
    host.configure(*mount)
    yield renew
    host.configure("umount", "--lazy", str(tmp_path))


def call_at_random(node, seed, flags):
    """Returns how often each call was made, and how often it succeeded."""
    command = tenants.command(f"fuzz_calls fuzz {seed} {MILLISECONDS}")
    with node.background("run", "--rm", "-i", "--name", "fuzzer", *flags, *command) as fuzzer:
        lines = []
        while (line := fuzzer.stdout.readline()) not in (b"", b"done\n"):
            lines.append(tuple(map(int, line.split())))
        # Unlike SIGKILL, this needs the personality's help.
        node("kill", "-s", "TERM", "fuzzer")
        errors = fuzzer.communicate()[1].decode()
        ran_out = SCARCE in flags and fuzzer.returncode == 137 and "out of memory" in errors
        assert ran_out or (fuzzer.returncode, errors) == (0, ""), errors
    return [Counter({line[0]: line[column] for line in lines}) for column in (1, 2)]


def test_linux_calls_never_break_the_personality(node, small_folder):
    made, succeeded = Counter(), Counter()
    for seed in fuzzing.seeds([1]):
        flags = [*LIMITS, "--memory", "128m" if seed % 4 else SCARCE]
        flags += ["--tmpfs", "/tmp:size=4m,exec", "--shm-size", "2m"]
        with harming_nobody(node, seed):
            counts = call_at_random(node, seed, [*flags, *new_volume(node), *small_folder()])
        made, succeeded = made + counts[0], succeeded + counts[1]
    handled = fuzzing.handled_calls()
    shallow = {name for number, name in handled.items() if not succeeded[number]}
    print(f"\n{made.total()} calls, of which {succeeded.total()} succeeded")
    print(", ".join(f"{handled[each]} {succeeded[each]}/{made[each]}" for each in handled))
    print(f"{len(shallow)} of {len(handled)} never succeeded:", *sorted(shallow))
    assert made
    if made.total() > 1_000_000:
        assert shallow <= NEVER_SUCCEED


def test_messages_and_rings_never_break_a_service(node, tmp_path):
    steps, taken = Counter(), Counter()
    report = tmp_path / "steps"

    def live(target, seed, flags, addresses):
        report.write_bytes(b"")
        flags = [*flags, "--network", NETWORK, "-v", f"{tmp_path}:/folder"]
        patience = "3" if target in RECKLESS else "60"
        command = [*tenants.command(f"fuzz_services {target} {seed}"), *addresses]
        result = node.run("-i", "--timeout", patience, *flags, *command, stdin=bytes(100_000))
        assert result.code >= 0 if target in RECKLESS else result.code == 0, (target, result)
        counts = struct.unpack("2q", report.read_bytes().ljust(16, b"\0"))
        steps[target] += counts[0]
        taken[target] += counts[1]

    for seed in fuzzing.seeds([1]):
        lives = random.Random(seed)
        with harming_nobody(node, seed) as addresses:
            flags = [*LIMITS, "--memory", "32m", *new_volume(node)]
            for target in (RECKLESS + CAREFUL) * (1 if IS_SHORT else 4):
                live(target, lives.getrandbits(48), flags, addresses)
    print(f"\n{steps.total()} steps")
    for target in steps:
        print(f"{target}: {steps[target]}, of which {taken[target]} were taken as valid")
    assert all(taken[target] for target in steps)
