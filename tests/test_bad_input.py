"""Bad archives and programs get a clear error, and harm neither the store nor the node."""

import gzip
import random
import re
import signal

import pytest

from support.archives import blob_path, hard_link, oci_layout, program, symlink, tar, write_folder
from support.commands import Result, wait_until

LAYER = tar({"file": random.Random(0).randbytes(100_000)})


def flip(data, offset):
    return data[:offset] + bytes([data[offset] ^ 1]) + data[offset + 1 :]


def layout_with(replacements):
    layout = oci_layout("bad:latest", [LAYER]) | replacements
    return tar({name: data for name, data in layout.items() if data is not None})


BAD_TARS = {
    "not_a_tar": (b"just some text\n" * 100, "not a tar"),
    "truncated": (LAYER[:50_000], "truncated"),
    "truncated_gzip": (gzip.compress(LAYER)[:50_000], "truncated"),
    "corrupt_gzip": (flip(gzip.compress(LAYER), 50_000), "corrupt|checksum"),
    "corrupt_header": (flip(tar({"a": b"", "b": b""}), 512), "corrupt"),
    "escaping_path": (tar({"a/../../escaped": b""}), "escaped.*outside"),
    "escaping_hard_link": (tar({"link": hard_link("../../etc/passwd")}), "outside"),
}

BAD_LAYOUTS = {
    "wrong_digest": (layout_with({blob_path(LAYER): flip(LAYER, 9999)}), "digest"),
    "missing_layer": (layout_with({blob_path(LAYER): None}), blob_path(LAYER)[-64:][:12]),
    "malformed_index": (layout_with({"index.json": b"{"}), "index.json"),
    "truncated": (layout_with({})[:50_000], "truncated"),
    "another_cpu": (tar(oci_layout("bad:latest", [LAYER], "arm64")), "arm64"),
    "escaping_path": (tar(oci_layout("bad:latest", [tar({"../escaped": b""})])), "outside"),
    "root_file_system": (LAYER, "bulkhead import"),
}


def stored_files(bulkhead):
    files = (path for path in bulkhead.home.rglob("*") if path.is_file())
    return {path: size for path in files if (size := path.stat().st_size)}


def assert_refused(bulkhead, command, reason):
    before = stored_files(bulkhead)
    result = bulkhead(*command)
    assert result.code > 0
    assert re.search(reason, result.err)
    assert "panicked" not in result.err
    assert stored_files(bulkhead) == before


@pytest.mark.parametrize("fault", BAD_TARS)
def test_a_bad_tar_is_refused_and_replaces_nothing(busybox, tmp_path, fault):
    data, reason = BAD_TARS[fault]
    (tmp_path / "input").write_bytes(data)
    assert_refused(busybox, ["import", tmp_path / "input", "busybox"], reason)


@pytest.mark.parametrize("fault", BAD_LAYOUTS)
def test_a_bad_layout_is_refused_and_stores_nothing(busybox, tmp_path, fault):
    data, reason = BAD_LAYOUTS[fault]
    (tmp_path / "input").write_bytes(data)
    assert_refused(busybox, ["load", "-i", tmp_path / "input"], reason)


def test_a_missing_source_or_a_bad_name_is_named(busybox, busybox_tar):
    assert_refused(busybox, ["import", "missing.tar", "name"], "missing.tar")
    assert_refused(busybox, ["import", busybox_tar, "../Bad Name"], "Bad Name")


def test_a_symbolic_link_in_an_archive_never_leads_to_the_host(debian, busybox_files, tmp_path):
    host_folder = write_folder(tmp_path / "host", {"secret": b"secret"})
    files = {**busybox_files, "link": symlink(str(host_folder)), "link/planted": b"inside"}
    (tmp_path / "input").write_bytes(tar(files))
    debian("import", tmp_path / "input", "linked").checked()
    assert debian.run("linked", "ls", "/link/") == Result(0, "planted\n")
    assert [path.name for path in host_folder.iterdir()] == ["secret"]


def test_an_import_killed_while_reading_changes_nothing(busybox, debian_tar):
    listed = busybox("images", "--format", "json").checked()
    with busybox.background("import", "-", "busybox") as importer, debian_tar.open("rb") as source:
        importer.stdin.write(source.read(20 << 20))
        importer.stdin.flush()
        importer.kill()
        assert importer.wait() == -signal.SIGKILL
    assert busybox("images", "--format", "json").checked() == listed
    assert busybox.run("busybox", "echo", "whole") == Result(0, "whole\n")


def test_an_import_killed_while_writing_leaves_no_litter(busybox, busybox_tar, debian_tar):
    names, size = set(busybox.home.rglob("*")), sum(stored_files(busybox).values())
    with busybox.background("import", debian_tar, "debian"):
        wait_until(lambda: set(busybox.home.rglob("*")) - names, "the import has made a file")

    # On a busy machine the kill can come late. The image is then there, and must be whole.
    if "debian" in busybox("images").checked():
        assert busybox.run("debian", "true") == Result(0)
        busybox("node", "stop").checked()
        busybox("rmi", "debian").checked()
    busybox("import", busybox_tar, "busybox").checked()
    assert sum(stored_files(busybox).values()) < size + (1 << 20)
    assert busybox.run("busybox", "echo", "whole") == Result(0, "whole\n")


def test_a_malformed_program_cannot_be_run(debian, busybox_files, tmp_path):
    elf = busybox_files["bin/busybox"].data
    programs = {
        "cut-short": elf[:40],
        "for-arm64": elf[:18] + b"\xb7\0" + elf[20:],
        "random": elf[:4] + random.Random(0).randbytes(5000),
    }
    (tmp_path / "input").write_bytes(tar({name: program(data) for name, data in programs.items()}))
    debian("import", tmp_path / "input", "malformed").checked()
    for name in programs:
        result = debian.run("malformed", f"/{name}")
        assert result.code == 126
        assert name in result.err
        assert "exec format error" in result.err.lower()
