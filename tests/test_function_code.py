"""A function's code, from folders and from zips."""

import io
import stat
import struct
import warnings
import zipfile

import pytest

from support.deploying import HANDLERS, PATIENT

RUNTIME = (HANDLERS / "runtime.sh").read_text()
UNIX, WINDOWS = 3, 0
MIB = 1 << 20


def entry(name, mode=stat.S_IFREG | 0o600, system=UNIX):
    info = zipfile.ZipInfo(name)
    info.create_system, info.external_attr = system, mode << 16
    return info


def zipped(*entries, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with warnings.catch_warnings(), zipfile.ZipFile(buffer, "w") as archive:
        warnings.filterwarnings("ignore", "Duplicate name")
        for name, data in entries:
            archive.writestr(name, data, method, compresslevel=1)
    return buffer.getvalue()


def with_field(data, offset, layout, value):
    """Changes a field of the first entry's record in the central directory."""
    changed = bytearray(data)
    struct.pack_into(layout, changed, data.index(b"PK\1\2") + offset, value)
    return changed


def deploy_zip(node, data, tmp_path):
    (tmp_path / "code.zip").write_bytes(data)
    return node(
        "fn", "deploy", "f", "--image", "busybox", "--code", tmp_path / "code.zip", *PATIENT
    )


def test_a_zip_from_unix_keeps_links_and_programs_and_anyone_can_read_it(functions, tmp_path):
    data = zipped(
        (entry("bootstrap"), RUNTIME),
        (entry("handler.sh"), "stat -c '%n %a %u' a a/private tool; cat link"),
        (entry("./a/private"), "linked"),
        (entry("a/private"), "linked"),
        (entry("a/", stat.S_IFDIR | 0o700), ""),
        (entry("tool", stat.S_IFREG | 0o4700), ""),
        (entry("link", stat.S_IFLNK | 0o777), "a/private"),
    )
    deploy_zip(functions, data, tmp_path).checked()
    expected = "a 755 0\na/private 644 0\ntool 755 0\nlinked"
    assert functions("fn", "invoke", "f").checked() == expected


def test_a_zip_from_windows_has_folders_and_runs(functions, tmp_path):
    files = {"bootstrap": RUNTIME, "handler.sh": "bin/tool", "bin\\tool": "#!/bin/sh\necho ran"}
    entries = [(entry(name, 0, WINDOWS), text) for name, text in files.items()]
    deploy_zip(functions, zipped(*entries, method=zipfile.ZIP_STORED), tmp_path).checked()
    assert functions("fn", "invoke", "f").checked() == "ran"


def plain():
    return zipped(("a", "text" * 1000))


BAD_ZIPS = {
    "parent": (lambda: zipped(("a/../../b", "")), "outside the code's folder"),
    "absolute": (lambda: zipped(("/etc/b", "")), "outside the code's folder"),
    "backslash": (lambda: zipped((entry("..\\b", 0, WINDOWS), "")), "outside the code's folder"),
    "through a link": (
        lambda: zipped((entry("a", stat.S_IFLNK | 0o777), "/etc"), ("a/b", "")),
        '"a/b" conflicts',
    ),
    "twice": (lambda: zipped(("a", "1"), ("a", "2")), '"a" conflicts'),
    "file over folder": (lambda: zipped(("a/b", ""), ("a", "")), '"a" conflicts'),
    "device": (lambda: zipped((entry("a", stat.S_IFCHR | 0o666), "")), "not a file"),
    "encrypted": (lambda: with_field(plain(), 8, "<H", 1), "encrypted"),
    "bzip2": (lambda: with_field(plain(), 10, "<H", 12), "use deflate"),
    "checksum": (lambda: with_field(plain(), 16, "<I", 1), '"a" is corrupt'),
    "understated": (lambda: with_field(plain(), 24, "<I", 10), '"a" is corrupt'),
    "overstated": (lambda: with_field(plain(), 24, "<I", 5000), '"a" is corrupt'),
    "truncated": (lambda: plain()[:-30], "not a zip"),
    "empty": (bytes, "not a zip"),
    "large": (lambda: bytes(50 * MIB + 1), f"more than {50 * MIB} bytes when zipped"),
    "bomb": (
        lambda: zipped(*((f"{each}", bytes(MIB)) for each in range(251))),
        f"more than {250 * MIB} bytes",
    ),
    "many entries": (
        lambda: zipped(*((f"{each}/" + "a/" * 1000, "") for each in range(201))),
        "more than 200000 entries",
    ),
}


@pytest.mark.parametrize("case", BAD_ZIPS)
def test_a_bad_zip_is_refused_without_a_node_and_leaves_nothing(busybox, tmp_path, case):
    make, cause = BAD_ZIPS[case]
    result = deploy_zip(busybox, make(), tmp_path)
    assert (result.code, cause in result.err) == (1, True), result
    assert not busybox.status()["running"]
    assert list((busybox.home / "code/contents").iterdir()) == []


def test_a_folder_has_the_same_limit(busybox, tmp_path):
    with (tmp_path / "large").open("wb") as file:
        file.truncate(250 * MIB + 1)
    result = busybox("fn", "deploy", "f", "--image", "busybox", "--code", tmp_path)
    assert (result.code, f"more than {250 * MIB} bytes" in result.err) == (1, True), result
