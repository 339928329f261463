"""What Docker's users type, and the mistakes that new users make."""

import gzip

import pytest

from support import archives


@pytest.mark.parametrize(
    ("longer", "command"),
    [("container ls", "ps"), ("container run", "run"), ("image ls", "images"), ("image rm", "rmi")],
)
def test_a_longer_name_is_the_same_command(bulkhead, longer, command):
    assert bulkhead(*longer.split(), "--help") == bulkhead(command, "--help")


@pytest.mark.parametrize(
    ("typed", "code", "instead"),
    [
        ("build .", 2, "`load`"),
        ("top box", 2, "`stats`"),
        ("run --cap-add NET_ADMIN busybox", 125, "default capabilities"),
        ("container run --mount=type=tmpfs busybox", 125, "--tmpfs"),
        ("run -P busybox", 125, "-p"),
    ],
)
def test_what_is_absent_is_refused_with_what_to_do_instead(bulkhead, typed, code, instead):
    refused = bulkhead(*typed.split())
    assert (refused.code, refused.err.startswith("bulkhead: Bulkhead has no")) == (code, True)
    assert instead in refused.err


def test_a_word_beneath_another_command_is_not_taken_for_dockers(bulkhead):
    refused = bulkhead("fn", "create")
    assert (refused.code, "run -d" in refused.err) == (2, False)


def test_h_is_the_host_name_and_alone_it_is_help(node):
    assert node.run("-h", "mine", "busybox", "busybox", "hostname").checked() == "mine\n"
    assert node.run("busybox", "busybox", "echo", "-h").checked() == "-h\n"
    assert "--hostname" in node("run", "-h").checked()


def test_completion_offers_no_internal_command(bulkhead):
    assert "uplink" not in bulkhead("completion", "bash").checked()


def test_importing_a_saved_image_points_to_load(busybox, tmp_path):
    busybox("save", "-o", tmp_path / "saved.tar", "busybox").checked()
    assert "use `load`" in busybox("import", tmp_path / "saved.tar", "wrong").err


@pytest.fixture
def sleeper(node):
    name = node("run", "-d", "--rm", "busybox", "busybox", "sleep", "600").checked().strip()
    yield name
    node("rm", "-f", name).checked()


def test_a_template_with_a_loop_is_said_to_be_unsupported(node, sleeper):
    refused = node("inspect", "-f", "{{range .Mounts}}{{.Type}}{{end}}", sleeper)
    assert (refused.code, "is not supported" in refused.err) == (1, True)


def test_a_compressed_tar_is_named_as_such(node, sleeper):
    refused = node("cp", "-", f"{sleeper}:/tmp", stdin=gzip.compress(archives.tar({"a": b"a"})))
    assert (refused.code, "compressed" in refused.err) == (1, True)


def test_an_exclusive_budget_asks_for_its_cpus_first(node, sleeper):
    assert "--cpuset-cpus" in node("budget", "create", "--exclusive", "alone").err
