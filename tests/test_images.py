"""`import`, `load`, `save`, `tag`, `images` and `rmi`, seen from inside a compartment."""

import gzip
import json
import os
import pty
import tarfile

import pytest

from support import archives, commands
from support.archives import tar, write_folder
from support.commands import Result


@pytest.fixture
def layers(busybox_files):
    lower = {"kept": b"lower ", "replaced": b"old", "removed": b"", "opaque/hidden": b""}
    upper = {
        "replaced": b"upper",
        ".wh.removed": b"",
        "opaque/new": b"",
        "opaque/.wh..wh..opq": b"",
    }
    return [tar(busybox_files), tar(lower), tar(upper)]


def test_a_folder_is_imported_with_its_links_and_modes(debian, busybox_files, tmp_path):
    write_folder(tmp_path, {"busybox": busybox_files["bin/busybox"].data, "a/note": b"hello"})
    (tmp_path / "busybox").chmod(0o755)
    (tmp_path / "a/note").chmod(0o604)
    (tmp_path / "link").symlink_to("/a/note")
    debian("import", tmp_path, "folder").checked()
    assert debian.run("folder", "/busybox", "stat", "-Lc%a %s", "/link") == Result(0, "604 5\n")


def test_a_compressed_tar_is_known_by_its_contents(debian, busybox_files, tmp_path):
    (tmp_path / "plain.tar").write_bytes(gzip.compress(tar(busybox_files), compresslevel=1))
    debian("import", tmp_path / "plain.tar", "compressed").checked()
    assert debian.run("compressed", "echo", "hi") == Result(0, "hi\n")


@pytest.mark.parametrize("packing", ["folder", "tar"])
@pytest.mark.parametrize(
    "layout", [archives.oci_layout, archives.docker_save_24, archives.docker_save_25]
)
def test_each_layout_loads_with_its_layers_applied(debian, layers, tmp_path, layout, packing):
    name, source = f"{layout.__name__}:{packing}", tmp_path / "image"
    if packing == "tar":
        source.write_bytes(tar(layout(name, layers)))
    else:
        write_folder(source, layout(name, layers))
    debian("load", "-i", source).checked()
    script = "ls /opaque; cat /kept /replaced; test ! -e /removed"
    assert debian.run(name, "sh", "-c", script) == Result(0, "new\nlower upper")


def test_an_image_is_listed_until_it_is_removed(busybox):
    assert "busybox" in busybox("images").checked()
    assert "busybox" in busybox("images", "--format", "json").checked()
    busybox("rmi", "busybox").checked()
    assert "busybox" not in busybox("images").checked()
    assert busybox.run("busybox", "true").code == 125
    again = busybox("rmi", "busybox")
    assert again.code != 0
    assert "busybox" in again.err


def test_managing_images_starts_no_node(busybox):
    busybox("images").checked()
    assert not busybox.status()["running"]


def import_version(bulkhead, busybox_files, folder, version):
    # The filler moves the program, so that code left over from another version would crash.
    files = {"a-filler": b"x" * 5000 * version, "version": b"%d" % version, **busybox_files}
    (folder / "image.tar").write_bytes(tar(files))
    bulkhead("import", folder / "image.tar", "changing").checked()


def test_images_come_and_go_while_the_node_runs(debian, busybox_files, tmp_path):
    # More than a PCI bus has slots.
    for version in range(40):
        import_version(debian, busybox_files, tmp_path, version)
        assert debian.run("changing", "cat", "/version") == Result(0, str(version))
        debian.idle_free_memory()
        debian("rmi", "changing").checked()


def test_a_compartment_keeps_its_image_when_the_name_moves(debian, busybox_files, tmp_path):
    import_version(debian, busybox_files, tmp_path, 1)
    script = "echo ready; read go; cat /version"
    with debian.background("run", "--rm", "-i", "changing", "sh", "-c", script) as earlier:
        assert earlier.stdout.readline() == b"ready\n"
        import_version(debian, busybox_files, tmp_path, 2)
        assert debian.run("changing", "cat", "/version") == Result(0, "2")
        assert earlier.communicate(b"\n") == (b"1", b"")


def test_a_tag_is_a_second_name_for_the_same_image(busybox):
    assert busybox("tag", "busybox", "example.org/tools:1") == Result(0)
    rows = [json.loads(line) for line in busybox("images", "--format", "json").out.splitlines()]
    assert {row["repository"] for row in rows} == {"busybox", "example.org/tools"}
    assert len({row["id"] for row in rows}) == 1
    assert busybox("rmi", "busybox") == Result(0, "Untagged: busybox:latest\n")
    assert "no such image" in busybox("tag", "busybox", "other").err
    assert busybox("tag", "example.org/tools:1", "Upper").code == 2


def test_saved_images_load_in_another_home_and_run(debian, busybox, layers, tmp_path):
    busybox("load", stdin=tar(archives.docker_save_25("saved:1", layers))).checked()
    busybox("tag", "busybox", "saved:2").checked()
    assert busybox("save", "-o", tmp_path / "saved.tar", "saved") == Result(0)
    assert os.fsencode(busybox("save", "saved").checked()) == (tmp_path / "saved.tar").read_bytes()
    loaded = debian("load", "-i", tmp_path / "saved.tar")
    assert loaded == Result(0, "Loaded image: saved:1\nLoaded image: saved:2\n")
    script = "ls /opaque; cat /kept /replaced; test ! -e /removed"
    assert debian.run("saved:1", "sh", "-c", script) == Result(0, "new\nlower upper")


def test_a_saved_archive_is_an_oci_layout_too(busybox, tmp_path):
    busybox("save", "-o", tmp_path / "saved.tar", "busybox").checked()
    with tarfile.open(tmp_path / "saved.tar") as archive:
        files = {each.name: archive.extractfile(each).read() for each in archive if each.isfile()}
    del files["manifest.json"]
    assert busybox("load", stdin=tar(files)) == Result(0, "Loaded image: busybox:latest\n")


@pytest.mark.parametrize("transport", ["docker-archive", "oci-archive"])
def test_skopeo_reads_a_saved_archive(busybox, tmp_path, transport):
    busybox("save", "-o", tmp_path / "saved.tar", "busybox").checked()
    source, copy = f"{transport}:{tmp_path}/saved.tar", f"oci:{tmp_path}/copy:1"
    commands.run(["skopeo", "--insecure-policy", "copy", source, copy]).checked()
    assert busybox("load", "-i", tmp_path / "copy") == Result(0, "Loaded image: copy:1\n")


def test_save_refuses_a_terminal(busybox):
    near, far = pty.openpty()
    with os.fdopen(near), os.fdopen(far):
        refused = busybox("save", "-o", os.ttyname(far), "busybox")
    assert refused.code == 1
    assert "terminal" in refused.err


@pytest.mark.parametrize("limit", ["ulimit -f 100", "trap '' XFSZ; ulimit -f 100"])
def test_a_save_that_is_killed_or_fails_leaves_the_old_file(busybox, tmp_path, limit):
    (tmp_path / "saved.tar").write_text("old")
    script = f'ulimit -c 0; {limit}; BULKHEAD_HOME="$1" exec "$0" save -o saved.tar busybox'
    assert commands.run(["sh", "-c", script, busybox.binary, busybox.home], cwd=tmp_path).code != 0
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"saved.tar": "old"}
