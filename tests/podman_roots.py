"""podman's own layers as roots, with runc and with `bulkhead-runtime`. `make soak` runs this."""

import pytest

from oci_clients import folder, podman, runtime
from support import commands

__all__ = ["folder", "podman", "runtime"]


def test_each_commit_starts_from_the_last_and_a_restart_keeps_its_files(podman, runtime, request):
    script = "echo line >> /log; busybox chown 1000:100 /log; busybox rm -f /bin/yes; wc -l < /log"
    assert podman(*podman.run, "--name=first", "busybox", "sh", "-c", script).checked() == "1\n"
    assert podman("start", "--attach", "first").checked() == "2\n"
    assert {"A /log", "D /bin/yes"} <= set(podman("diff", "first").checked().splitlines())
    podman("commit", "first", "changed").checked()
    assert podman(*podman.run, "--name=second", "changed", "sh", "-c", script).checked() == "3\n"
    podman("commit", "second", "again").checked()
    script = "wc -l < /log; stat -c %u:%g /log; [ ! -e /bin/yes ]"
    for _ in range(2):
        assert podman(*podman.run, "--rm", "again", "sh", "-c", script).checked() == "3\n1000:100\n"
    if runtime.is_ours:
        notes = (request.getfixturevalue("node").home / "roots/sources").iterdir()
        assert sum(str(runtime.path.parent) in note.read_text() for note in notes) == 3


def test_cp_works_before_the_start_and_after_the_end(podman, folder):
    (folder / "in").write_text("copied\n")
    podman(
        "create", *podman.run[1:], "--name=box", "busybox", "sh", "-c", "cat /in > /out"
    ).checked()
    podman("cp", folder / "in", "box:/in").checked()
    podman("start", "--attach", "box").checked()
    podman("cp", "box:/out", folder / "out").checked()
    assert (folder / "out").read_text() == "copied\n"


@pytest.mark.parametrize("runtime", ["ours"], indirect=True)
def test_cp_on_a_running_container_fails_and_never_reaches_the_host(podman, folder):
    (folder / "in").write_text("copied\n")
    script = f"busybox mkdir -p {folder}; echo ready; sleep 600"
    podman(*podman.run, "-d", "--name=box", "busybox", "sh", "-c", script).checked()
    commands.wait_until(lambda: "ready" in podman("logs", "box").out, "it is ready")
    inwards = podman("cp", folder / "in", f"box:{folder}/landed")
    outwards = podman("cp", f"box:{folder}/in", folder / "fetched")
    assert ((folder / "landed").exists(), (folder / "fetched").exists()) == (False, False)
    assert 0 not in (inwards.code, outwards.code)
