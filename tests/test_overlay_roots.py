"""Roots that are overlay mounts. runc shows what a container must see, and must leave behind."""

import json
import os
import shutil
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import commands
from support.archives import folder, hard_link, symlink
from support.oci import Bundle, Runtime, require
from support.overlays import LayerStore, describe, white_out

CAPABILITIES = ["CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_MKNOD"]
SURVEY = """
    cd /data; busybox find . | busybox sort | while read name; do
        stat -c '%N %A %u:%g' $name; [ ! -f $name ] || head -c 20 $name
    done
"""
LINGER = "echo > /signs/ready; until [ -e /signs/go ]; do sleep 0.05; done"


@pytest.fixture
def ours(node, tmp_path):
    require("mount")
    runtime = Runtime.install(tmp_path, node)
    yield runtime
    runtime.clear()


@pytest.fixture
def runc(tmp_path):
    (tmp_path / "runc").mkdir()
    return Runtime.install(tmp_path / "runc", None)


@pytest.fixture
def store(request, tmp_path):
    return LayerStore(tmp_path / "store", getattr(request, "param", "containerd"))


@pytest.fixture
def base(store, busybox_files):
    return store.layer(busybox_files)


class Container(Bundle):
    """Its programs and the test leave signs for each other in a host folder."""

    def __init__(self, tar, folder):
        super().__init__(tar, folder)
        self.id, self.signs = f"box-{uuid.uuid4().hex}", folder / "signs"
        self.signs.mkdir()
        self.bind(self.signs, "/signs")
        sets = ("bounding", "effective", "permitted")
        self.process["capabilities"] = dict.fromkeys(sets, CAPABILITIES)

    def bind(self, source, target):
        mount = {"destination": target, "type": "bind", "source": str(source), "options": ["bind"]}
        self.config["mounts"].append(mount)

    def run(self, runtime, root, script):
        self.config["root"]["path"] = str(root)
        return runtime("run", *self.script(script), self.id)

    def begin(self, runtime, root, script):
        self.config["root"]["path"] = str(root)
        runtime.detached("run", "-d", *self.script(f"{script}; {LINGER}"), self.id).checked()
        commands.wait_until((self.signs / "ready").exists, "it is ready")

    def end(self, runtime):
        (self.signs / "go").touch()
        runtime.await_stop(self.id)


@pytest.fixture
def box(busybox_tar, tmp_path):
    return Container(busybox_tar, tmp_path / "bundle")


def conversions(node, layer):
    """The notes of the cached images that have this layer."""
    notes = (node.home / "roots/sources").glob("*")
    return [note for note in notes if str(layer) in note.read_text()]


def is_converted(runtime, box, root):
    """A host folder gets a write at once, and an overlay's upper layer only at the end."""
    box.begin(runtime, root, "echo > /written")
    was_late = not (root / "written").exists()
    box.end(runtime)
    assert (root / "written").exists()
    return was_late


def test_layers_are_merged_as_linux_merges_them(ours, runc, store, base, box, node):
    names = "gone hidden/old merged/old replaced/old cut/old turned"
    bottom = store.layer({f"data/{name}": b"bottom\n" for name in names.split()})
    middle = store.layer({"data/hidden/new": b"middle\n", "data/turned/new": b"middle\n"})
    os.setxattr(middle / "data/hidden", "trusted.overlay.opaque", b"y")
    white_out(middle / "data/gone")
    white_out(middle / "data/cut")
    files = {f"data/{name}": b"top\n" for name in ("merged/new", "replaced", "cut/new", ".wh.cut")}
    top = store.layer(files | {"data/same": hard_link("data/replaced"), "data/link": symlink("/x")})
    os.chown(top / "data/merged", 7, 8)
    (top / "data/merged/new").chmod(0o4711)

    with store.mount([top, middle, bottom, base], store.layer({})) as root:
        script = f"{SURVEY} [ same -ef replaced ]"
        assert box.run(ours, root, script).checked() == box.run(runc, root, script).checked()
    assert json.loads(conversions(node, top)[0].read_text())["obstacle"] is None


@pytest.mark.parametrize(
    ("store", "naming"),
    [
        ("containerd", "relative"),
        ("podman", "absolute"),
        ("podman", "relative"),
        ("podman", "descriptors"),
    ],
    indirect=["store"],
)
def test_the_clients_ways_of_naming_layers_are_understood(ours, store, base, box, naming):
    with store.mount([store.layer({"more": b""}), base], store.layer({}), naming) as root:
        assert is_converted(ours, box, root)


@pytest.mark.parametrize("store", ["unknown"], indirect=True)
def test_layers_that_may_change_are_served_as_a_host_folder(ours, store, base, box, node):
    with store.mount([base], store.layer({})) as root:
        assert not is_converted(ours, box, root)
    assert conversions(node, base) == []


def test_a_lower_layer_with_a_moved_folder_is_served_as_a_host_folder(ours, store, base, box):
    top = store.layer({"settings": folder()})
    os.setxattr(top / "settings", "trusted.overlay.redirect", b"/etc")
    with store.mount([top, base], store.layer({}), options="redirect_dir=on") as root:
        assert "ada" in box.run(ours, root, "cat /settings/passwd").checked()
        assert not is_converted(ours, box, root)


def test_a_second_start_reads_no_layer_and_a_new_layer_at_the_same_path_is_not_mistaken(
    ours, store, base, box, node
):
    top = store.layer({"data/file": b"first"})

    def read():
        with store.mount([top, base], store.layer({})) as root:
            return box.run(ours, root, "cat /data/file").checked()

    images = node("images", "-q").checked()
    assert read() == "first"
    [note] = conversions(node, top)
    # No store does this, so it shows only whether the layer is read again.
    (top / "data/file").write_text("later")
    assert read() == "first"
    assert node("images", "-q").checked() == images

    index = json.loads((node.home / "roots/index.json").read_text())
    contents = index["images"][index["tags"][f"layers:{note.name}"]]["contents"]
    image = node.home / "roots/contents" / contents.removeprefix("sha256:")
    assert image.exists()
    shutil.rmtree(top)
    (top / "data").mkdir(parents=True)
    (top / "data/file").write_text("other")
    assert read() == "other"
    assert (note.exists(), image.exists()) == (False, False)


def test_first_starts_at_the_same_time_convert_once(ours, store, base, busybox_tar, tmp_path, node):
    top = store.layer({"data/large": uuid.uuid4().bytes * (1 << 20)})
    boxes = {Container(busybox_tar, tmp_path / name): store.layer({}) for name in "abc"}
    contents = node.home / "roots/contents"
    before, seen = set(contents.glob("*")), set()

    def run(box):
        with store.mount([top, base], boxes[box]) as root:
            return box.run(ours, root, "stat -c %s /data/large").checked()

    # A second conversion would put another file in the first one's place.
    with ThreadPoolExecutor(3) as pool:
        runs = [pool.submit(run, box) for box in boxes]

        def look():
            seen.update(path.stat().st_ctime_ns for path in set(contents.glob("*")) - before)
            return all(each.done() for each in runs)

        commands.wait_until(look, "all have ended")
    assert [each.result() for each in runs] == [f"{16 << 20}\n"] * 3
    assert len(seen) == 1


FIRST_RUN = """
    set -e; cd /data; b=busybox
    echo more >> edited; $b chmod 2750 marked; $b chown 70000:3000000 owned; $b rm deleted
    $b rm -r emptied; $b mkdir emptied; echo new > emptied/new; $b mv moved arrived
    $b rm -r to-file; echo file > to-file; $b rm to-folder; $b mkdir -p to-folder/deep
    echo passing > to-folder/deep/passing; echo linked > one; $b ln one two; $b ln -s /nowhere link
    $b chown -h 5:6 link; $b mkfifo fifo; echo plain > .wh.kept; echo box > /etc/hostname
    $b truncate -s 8M sparse; echo end >> sparse; $b touch -d '2001-02-03 04:05:06' one emptied
"""
SECOND_RUN = """
    set -e; cd /data; b=busybox
    $b rm -r to-folder/deep edited one; $b mv arrived again; echo back > deleted
    $b rm link; $b mkdir link; echo inside > link/file; $b rm to-file; $b mkdir to-file
"""


@pytest.mark.parametrize("options", ["", "metacopy=on,redirect_dir=on"])
def test_changes_reach_the_upper_layer_and_come_back_at_the_next_start(
    ours, runc, store, base, box, options
):
    names = "kept edited marked owned deleted emptied/old moved/old to-file/old to-folder"
    names += " cleared/old"
    top = store.layer({f"data/{name}": b"old\n" for name in names.split()} | {"etc/hostname": b""})
    os.setxattr(top / "data/marked", "user.note", b"\0stays")
    with (
        store.mount([top, base], store.layer({}), options=options) as theirs,
        store.mount([top, base], upper := store.layer({}), options=options) as root,
    ):
        # With the options, the first two leave their contents in the lower layer.
        for each in (theirs, root):
            (each / "data/kept").chmod(0o600)
            shutil.move(each / "data/to-file", each / "data/renamed")
            (each / "data/to-file/old").mkdir(parents=True)
            shutil.rmtree(each / "data/cleared")
            (each / "data/cleared").mkdir()
        for script in (FIRST_RUN, SURVEY + SECOND_RUN):
            result = box.run(ours, root, script)
            assert result == commands.Result(0, box.run(runc, theirs, script).checked())
            assert describe(root / "data") == describe(theirs / "data")
        assert (root / "etc/hostname").read_text() == "box\n"
        assert (upper / "data/sparse").stat().st_blocks < 1024
        for name in ("data/two", "data/emptied"):
            assert (root / name).stat().st_mtime == (theirs / name).stat().st_mtime


def test_a_container_that_changes_nothing_writes_nothing(ours, store, base, box):
    with store.mount([base], upper := store.layer({})) as root:
        assert box.run(ours, root, "cat /etc/passwd; ls /tmp /dev; exit 3").code == 3
        assert describe(upper) == {}


def test_what_the_host_writes_meanwhile_stays(ours, store, base, box):
    with store.mount([base], store.layer({"data/edited": b"old", "data/both": b"old"})) as root:
        box.begin(ours, root, "echo container > /data/both")
        for name in ("edited", "both", "new"):
            (root / "data" / name).write_text("host\n")
        box.end(ours)
        found = {path.name: path.read_text() for path in (root / "data").iterdir()}
    assert found == {"edited": "host\n", "both": "container\n", "new": "host\n"}


@pytest.mark.parametrize("victim", ["container", "stand-in", "paused"])
def test_changes_outlive_a_kill(ours, store, base, box, victim):
    with store.mount([base], store.layer({})) as root:
        box.begin(ours, root, "echo saved > /file")
        if victim == "container":
            ours("kill", box.id, "KILL").checked()
        elif victim == "stand-in":
            os.kill(ours.state(box.id)["pid"], signal.SIGKILL)
            commands.wait_until((root / "file").exists, "the daemon has written it")
        else:
            ours("pause", box.id).checked()
        ours("delete", "--force", box.id).checked()
        assert (root / "file").read_text() == "saved\n"


def test_a_device_is_left_out_with_a_warning(ours, store, base, box):
    with store.mount([base], store.layer({})) as root:
        result = box.run(ours, root, "busybox mknod /disk b 8 0; echo > /file")
        assert (result.code, '"/disk": no device is made' in result.err) == (0, True)
        assert ((root / "disk").exists(), (root / "file").exists()) == (False, True)


def test_a_read_only_root_shows_its_upper_layer_and_its_mounts(ours, store, base, box):
    (box.folder / "file").write_text("mounted\n")
    box.bind(box.folder / "file", "/var/run/file")
    box.config["root"]["readonly"] = True
    top = store.layer({"run": folder(), "var/run": symlink("../run")})
    with store.mount([top, base], store.layer({"given": b"given\n"})) as root:
        result = box.run(ours, root, "cat /given /run/file; echo > /given")
    assert (result.out, "Read-only" in result.err) == ("given\nmounted\n", True)


def test_a_mount_through_a_link_of_the_upper_layer_lands_where_it_leads(ours, store, base, box):
    (box.folder / "file").write_text("mounted\n")
    box.bind(box.folder / "file", "/link/file")
    with store.mount([base], store.layer({"link": symlink("etc")})) as root:
        assert box.run(ours, root, "cat /etc/file").checked() == "mounted\n"


def test_bulkheads_own_commands_reach_the_running_container(ours, store, base, box, node):
    with store.mount([base], store.layer({})) as root:
        box.begin(ours, root, "echo live > /file")
        compartment = ours.state(box.id)["compartment"]
        node("cp", f"{compartment}:/file", box.folder / "copy").checked()
        image = node("commit", compartment).checked().strip()
        assert "container engine" in node("snapshot", compartment, "copy").err
        box.end(ours)
    assert (box.folder / "copy").read_text() == "live\n"
    assert node.run(image, "cat", "/file").checked() == "live\n"
    node("rmi", image).checked()
