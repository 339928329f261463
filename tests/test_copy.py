"""`cp` and `commit`, with compartments that run and that have ended."""

import io
import os
import random
import tarfile

import pytest

from support.archives import tar, write_folder
from support.commands import Result

LONG = "long" * 40
SETUP = f"""
mkdir -p /data/sub; cd /data
echo one > file; chmod 4751 file; ln file hard; ln -s /etc/passwd link; echo two > sub/{LONG}
rm -f /etc/group; echo ready; sleep 1000
"""


@pytest.fixture(params=["running", "ended"])
def box(node, request):
    node.detach(SETUP, "--name", "box")
    node.await_log("box", "ready")
    if request.param == "ended":
        node("kill", "box").checked()
    before = node.inspect("box")["State"]
    yield node
    assert node.inspect("box")["State"] == before


def test_a_folder_comes_out_with_its_links_and_modes(box, tmp_path):
    out = tmp_path / "out"
    assert box("cp", "box:/data", out) == Result(0)
    assert (out / "sub" / LONG).read_text() == "two\n"
    assert (out / "file").stat().st_mode & 0o7777 == 0o751
    assert (out / "hard").samefile(out / "file")
    assert str((out / "link").readlink()) == "/etc/passwd"


def test_a_link_that_one_copy_left_does_not_lead_the_next_elsewhere(node, tmp_path):
    victim = tmp_path / "victim"
    victim.write_text("mine")
    node("run", "--name", "box", "debian", "ln", "-s", victim, "/link").checked()
    node("cp", "box:/link", tmp_path / "out").checked()
    assert "symbolic link" in node("cp", "box:/etc/passwd", tmp_path / "out").err
    assert victim.read_text() == "mine"


def test_a_copy_out_lands_where_dockers_would(box, tmp_path):
    write_folder(tmp_path, {"old": b"old", "into/kept": b""})
    for source, destination in [("data/file", "old"), ("/data", "into"), ("/data/.", "into")]:
        box("cp", f"box:{source}", tmp_path / destination).checked()
    assert (tmp_path / "old").read_text() == "one\n"
    names = {path.name for path in (tmp_path / "into").iterdir()}
    assert names == {"kept", "data", "file", "hard", "link", "sub"}

    for source, destination, words in [
        ("/data", "old", "directory to a file"),
        ("/data/file", "missing/", "does not exist"),
        ("/missing", "new", "no such file"),
    ]:
        result = box("cp", f"box:{source}", f"{tmp_path}/{destination}")
        assert (result.code, words in result.err) == (1, True), result.err
    assert {path.name for path in tmp_path.iterdir()} == {"old", "into"}


def test_files_go_in_and_come_back_whole(box, tmp_path):
    data = random.Random(0).randbytes(1_000_001)
    write_folder(tmp_path / "tree", {"big": data, f"sub/{LONG}": b"deep"})
    (tmp_path / "tree/link").symlink_to("big")
    box("cp", tmp_path / "tree", "box:/data").checked()
    box("cp", f"{tmp_path}/tree/.", "box:/data").checked()
    box("cp", tmp_path / "tree/big", "box:/renamed").checked()
    for number, path in enumerate(["/data/tree/big", "/data/big", "/renamed"]):
        box("cp", f"box:{path}", tmp_path / str(number)).checked()
        assert (tmp_path / str(number)).read_bytes() == data
    assert "directory to a file" in box("cp", tmp_path / "tree", "box:/renamed").err
    assert "no such file" in box("cp", tmp_path / "tree", "box:/missing/below").err


def test_holes_stay_holes(node, tmp_path):
    script = "echo data | dd of=/sparse bs=1M seek=3; truncate -s 1G /sparse"
    node("run", "--name", "box", "busybox", "sh", "-c", script).checked()
    node("cp", "box:/sparse", tmp_path).checked()
    copy = tmp_path / "sparse"
    assert (copy.stat().st_size, copy.stat().st_blocks < 1000) == (1 << 30, True)
    with copy.open("rb") as file:
        assert file.read((3 << 20) + 5) == bytes(3 << 20) + b"data\n"


def test_a_dash_is_a_tar(box):
    box("cp", "-", "box:/data/sub", stdin=tar({"new": b"three"})).checked()
    stream = io.BytesIO(os.fsencode(box("cp", "box:/data/sub", "-").checked()))
    with tarfile.open(fileobj=stream) as archive:
        assert sorted(archive.getnames()) == ["sub", f"sub/{LONG}", "sub/new"]
        assert archive.extractfile("sub/new").read() == b"three"
    assert box("cp", "-", "box:/data", stdin=b"not a tar" * 100).code == 1


def test_commit_makes_an_image_of_the_changes(box):
    identity = box("commit", "-c", 'CMD ["cat", "/data/file"]', "-c", "ENV A=b", "box", "boxed")
    assert identity.checked().startswith("sha256:")
    assert box.run("boxed") == Result(0, "one\n")
    assert box.run("boxed", "sh", "-c", "echo $A; [ ! -e /etc/group ]") == Result(0, "b\n")
    box("rmi", "boxed").checked()


@pytest.mark.parametrize("paths", [("a", "b"), ("a:/x", "b:/y"), ("", "b:/y")])
def test_exactly_one_side_is_a_compartment(bulkhead, paths):
    assert bulkhead("cp", *paths).code == 1
