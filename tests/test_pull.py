"""`pull`, and `run` of an image that is not there yet, against a real registry."""

import gzip
import json
import os
import random
import shutil
import ssl
import subprocess
import threading
import time
from urllib.parse import parse_qs, urlsplit

import pytest

from support.archives import tar
from support.commands import Result, wait_until
from support.node import CLOSED_PORT
from support.registry import (
    AUTH,
    DOCKER_TYPES,
    OCI_TYPES,
    PASSWORD,
    USER,
    Reply,
    certify,
    digest,
    docker_registry,
    front_for,
)


def gzipped(files):
    return tar(files), gzip.compress(tar(files), 1, mtime=0)


LAYERS = [gzipped({name: random.Random(name).randbytes(50_000)}) for name in "abc"]
MIDDLE = digest(LAYERS[1][1])


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with docker_registry(tmp_path_factory.mktemp("registry")) as registry:
        registry.push_image("latest", LAYERS)
        yield registry


@pytest.fixture
def front(registry):
    with front_for(registry) as front:
        yield front


def app(server):
    return f"{server.host}/team/app"


def configure(bulkhead, **settings):
    (bulkhead.home / "docker").mkdir(exist_ok=True)
    (bulkhead.home / "docker/config.json").write_text(json.dumps(settings))


def log_in(bulkhead, server):
    configure(bulkhead, auths={server.host: {"auth": AUTH}})


def asked_for_middle(front):
    return [request for request in front.seen if MIDDLE in request.path]


def assert_refused(bulkhead, name, *reasons):
    def stored():
        files = (bulkhead.home / "images").rglob("*")
        return bulkhead.rows("images"), {f for f in files if f.is_file() and f.name != "lock"}

    before = stored()
    result = bulkhead("pull", name)
    assert (result.code, result.out) == (1, "")
    for reason in (f"cannot pull {name}", *reasons):
        assert reason in result.err
    assert stored() == before


def test_run_pulls_gzip_zstd_and_plain_layers_and_keeps_its_output_clean(
    node, registry, busybox_files, tmp_path, monkeypatch
):
    second, third = tar({"one": b"zstd\n", "gone": b""}), tar({"two": b"plain\n", ".wh.gone": b""})
    zstd = subprocess.run(["zstd"], input=second, capture_output=True, check=True).stdout
    layers = [gzipped(busybox_files), (second, zstd), (third, third), (third, third)]
    registry.push_image("mixed", layers)
    (tmp_path / "config.json").write_text(json.dumps({"auths": {registry.host: {"auth": AUTH}}}))
    monkeypatch.setitem(node.environment, "DOCKER_CONFIG", str(tmp_path))
    name, script = f"{app(registry)}:mixed", ["sh", "-c", "cat one two; [ ! -e gone ]"]

    first = node.run(name, *script)
    assert (first.code, first.out) == (0, "zstd\nplain\n")
    assert f"pulled {name}" in first.err
    registry.push_image("mixed", [*layers, gzipped({"one": b"newer\n"})])
    assert node.run(name, *script) == Result(0, "zstd\nplain\n")
    (older,) = (row["id"] for row in node.rows("images") if row["tag"] == "mixed")
    assert node.run("-q", "--pull", "always", name, *script) == Result(0, "newer\nplain\n")
    node("rmi", "-f", name, older).checked()


def test_run_names_an_image_that_it_cannot_or_may_not_pull(bulkhead, front):
    never = bulkhead.run("--pull", "never", app(front))
    assert (never.code, front.seen) == (125, [])
    assert f'no such image: "{app(front)}"' in never.err
    absent = bulkhead.run(f"{app(front)}:absent")
    assert (absent.code, absent.out) == (125, "")
    assert f"{app(front)}:absent" in absent.err
    assert "manifest unknown" in absent.err


def test_a_refused_connection_fails_at_once(bulkhead):
    result = bulkhead.run(f"{CLOSED_PORT}/app")
    assert (result.code, len(result.err.splitlines())) == (125, 1)
    assert "refused" in result.err


@pytest.mark.parametrize("types", [OCI_TYPES, DOCKER_TYPES], ids=["oci", "docker"])
def test_an_index_gives_this_platform_and_is_all_that_is_fetched_again(bulkhead, front, types):
    foreign = front.registry.push_image("arm", LAYERS[:1], types, "arm64")
    native = front.registry.push_image("amd", LAYERS[1:], types)
    index = front.registry.push_index("both", [foreign, native], types)["digest"]
    name = f"{app(front)}:both"
    report = f"Digest: {index}\nStatus: %s for {name}\n{name}\n"
    pulled = bulkhead("pull", "--platform", "linux/amd64", name)
    assert pulled.checked() == report % "Downloaded newer image"
    assert not any(foreign["digest"] in request.path for request in front.seen)

    front.seen.clear()
    assert bulkhead("pull", name).checked() == report % "Image is up to date"
    assert bulkhead("pull", "-q", f"{app(front)}:amd") == Result(0, f"{app(front)}:amd\n")
    assert [request.path.split("/", 4)[4] for request in front.seen] == [
        "manifests/both",
        "manifests/amd",
    ]

    front.registry.push_index("foreign", [foreign], types)
    for tag in ("foreign", "arm"):
        assert_refused(bulkhead, f"{app(front)}:{tag}", "linux/arm64")
    assert bulkhead("pull", "--platform", "linux/arm64", name).code == 2


def test_a_digest_names_the_image_afterwards(bulkhead, front):
    name = f"{app(front)}@{front.registry.push_image('pinned', LAYERS[:1])['digest']}"
    bulkhead("pull", name).checked()
    assert [row["tag"] for row in bulkhead.rows("images")] == [None]
    bulkhead("tag", name, "kept").checked()
    assert bulkhead("rmi", name) == Result(0, f"Untagged: {name}\n")
    assert [row["repository"] for row in bulkhead.rows("images")] == ["kept"]
    assert "no such image" in bulkhead("tag", name, "again").err

    front.meddle = lambda _, reply: Reply(200, {}, reply.body + b" ")
    assert_refused(bulkhead, name, "whose digest is")


def test_a_password_is_needed_and_must_be_right(bulkhead, registry):
    assert_refused(bulkhead, app(registry), "401", "docker login")
    configure(bulkhead, auths={registry.host: {"username": USER, "password": "wrong"}})
    assert_refused(bulkhead, app(registry), "401", "credentials")
    configure(bulkhead, auths={registry.host: {"auth": "?"}})
    assert_refused(bulkhead, app(registry), "config.json", "base64")
    configure(bulkhead, auths={f"https://{registry.host}/v1/": {"auth": AUTH}})
    bulkhead("pull", app(registry)).checked()


def test_credential_helpers_are_asked(bulkhead, registry, tmp_path):
    answer = json.dumps({"Username": USER, "Secret": PASSWORD})
    for name, script in {
        "good": f"[ \"$1 $(cat)\" = 'get {registry.host}' ] && echo '{answer}'",
        "empty": "echo credentials not found in native keychain; exit 1",
    }.items():
        (tmp_path / f"docker-credential-{name}").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / f"docker-credential-{name}").chmod(0o755)
    bulkhead.environment["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    for store, reason in [("absent", "docker-credential-absent"), ("empty", "docker login")]:
        configure(bulkhead, credsStore=store)
        assert_refused(bulkhead, app(registry), reason)
    configure(bulkhead, credsStore="absent", credHelpers={registry.host: "good"})
    bulkhead("pull", app(registry)).checked()


@pytest.mark.parametrize("entry", [{}, {"auth": AUTH}, {"identitytoken": "re fresh&"}])
def test_a_token_is_fetched_and_renewed_when_it_expires(bulkhead, front, entry):
    valid = ["first"]

    def guard(request, _):
        if request.path.startswith("/token"):
            key = "access_token" if request.body else "token"
            return Reply(200, {}, json.dumps({key: valid[0]}).encode())
        if MIDDLE in request.path:
            valid[0] = "second"
        if request.headers.get("authorization") == f"Bearer {valid[0]}":
            return None
        challenge = f'Bearer realm="http://{front.host}/token",service="tests"'
        return Reply(401, {"WWW-Authenticate": challenge})

    front.meddle = guard
    configure(bulkhead, auths={front.host: entry})
    bulkhead("pull", app(front)).checked()
    _, renewal = (request for request in front.seen if request.path.startswith("/token"))
    fields = parse_qs(renewal.body.decode() or urlsplit(renewal.path).query)
    assert (fields["scope"], fields["service"]) == (["repository:team/app:pull"], ["tests"])
    assert fields.get("refresh_token", [None]) == [entry.get("identitytoken")]
    assert renewal.headers.get("authorization") == (f"Basic {AUTH}" if "auth" in entry else None)


def test_credentials_do_not_follow_a_redirect(bulkhead, front):
    with front_for(front.registry) as storage:

        def redirect(request, _):
            if "authorization" not in request.headers:
                return Reply(401, {"WWW-Authenticate": "Basic"})
            moved = Reply(307, {"Location": f"http://{storage.host}{request.path}"})
            return moved if "/blobs/" in request.path else None

        front.meddle = redirect
        log_in(bulkhead, front)
        challenge = {"WWW-Authenticate": f'Bearer realm="http://{storage.host}/token"'}
        storage.meddle = lambda *_: Reply(401, challenge)
        assert_refused(bulkhead, app(front), f"{storage.host} answered 401")
        storage.meddle = lambda *_: None
        bulkhead("pull", app(front)).checked()
        assert ["authorization" in request.headers for request in storage.seen] == [False] * 5


def test_layers_are_fetched_at_the_same_time(bulkhead, front):
    together, layers = threading.Barrier(len(LAYERS), timeout=20), [blob for _, blob in LAYERS]

    def meet(_, reply):
        if reply.body in layers:
            together.wait()

    front.meddle = meet
    bulkhead("pull", app(front)).checked()
    assert not together.broken


@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_cut_connection_is_resumed(bulkhead, front, has_ranges):
    def cut(request, reply):
        if MIDDLE in request.path and "range" not in request.headers:
            reply.cut_after = 20_000
        return Reply(200, {}, LAYERS[1][1]) if reply.status == 206 and not has_ranges else reply

    front.meddle = cut
    result = bulkhead("pull", app(front))
    assert (result.code, result.err.count("trying again")) == (0, 1)
    assert [each.headers.get("range") for each in asked_for_middle(front)] == [None, "bytes=20000-"]


@pytest.mark.parametrize(
    ("body", "reason"),
    [(LAYERS[1][1][::-1], f"not {MIDDLE}"), (LAYERS[1][1] + b"more", "that its manifest states")],
    ids=["digest", "size"],
)
def test_a_wrong_layer_is_fetched_once_more_and_then_explained(busybox, front, body, reason):
    front.meddle = lambda request, _: Reply(200, {}, body) if MIDDLE in request.path else None
    assert_refused(busybox, app(front), reason)
    assert len(asked_for_middle(front)) == 2
    front.meddle = lambda *_: None
    busybox("pull", app(front)).checked()


def test_a_pull_that_is_killed_changes_nothing(busybox, front):
    listed, is_killed = busybox.rows("images"), threading.Event()

    def stall(request, _):
        if MIDDLE in request.path:
            is_killed.wait(20)

    front.meddle = stall
    with busybox.background("pull", app(front)):
        wait_until(lambda: asked_for_middle(front), "the layers are on their way")
    is_killed.set()
    assert busybox.rows("images") == listed
    busybox("pull", app(front)).checked()
    assert list((busybox.home / "images/staging").iterdir()) == []


def test_a_layer_must_be_the_one_that_the_configuration_lists(bulkhead, front):
    front.registry.push_image("swapped", [(LAYERS[0][0], LAYERS[1][1])])
    assert_refused(bulkhead, f"{app(front)}:swapped", "diff ID", "pushed again")


def test_a_busy_registry_is_given_the_time_that_it_asks_for(bulkhead, front):
    front.meddle = lambda *_: Reply(429, {"Retry-After": "3600"})
    assert_refused(bulkhead, app(front), "429", "3600 s")
    replies = [Reply(503), Reply(429, {"Retry-After": "1"})]
    front.meddle = lambda *_: replies.pop() if replies else None
    start = time.monotonic()
    bulkhead("pull", app(front)).checked()
    assert time.monotonic() - start >= 1.5


def test_retries_and_redirects_and_manifests_have_bounds(bulkhead, front):
    for reply, reason, requests in [
        (Reply(502), "gave up after 5 attempts", 5),
        (Reply(302, {"Location": "latest"}), "more than 10 times", 11),
        (Reply(200, {}, b" " * (9 << 20)), "which is the limit", 1),
        (Reply(200, {}, b"<html>"), "malformed", 1),
        (Reply(200, {}, b"{}"), "no container image", 1),
    ]:
        front.seen.clear()
        front.meddle = lambda *_, reply=reply: reply
        assert_refused(bulkhead, app(front), reason)
        assert len(front.seen) == requests


def test_plain_http_must_be_allowed_and_goes_through_its_proxy(bulkhead, front):
    bulkhead.environment["HTTP_PROXY"] = f"http://{front.host}"
    assert_refused(bulkhead, "registry.test/team/app", "through the proxy")
    assert front.seen == []
    bulkhead.environment["BULKHEAD_INSECURE_REGISTRIES"] = "other.test,registry.test"
    bulkhead("pull", "registry.test/team/app").checked()
    assert front.seen[0].path == "http://registry.test/v2/team/app/manifests/latest"


def test_tls_trusts_the_system_and_certs_d_and_is_never_left(bulkhead, front, tmp_path):
    name, folder = "registry.test/team/app", bulkhead.home / "docker/certs.d/registry.test"
    certificate, key = certify(tmp_path, "server", "subjectAltName=DNS:registry.test")
    front.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    front.tls.load_cert_chain(certificate, key)
    bulkhead.environment |= dict.fromkeys(["HTTPS_PROXY", "HTTP_PROXY"], f"http://{front.host}")
    assert_refused(bulkhead, name, "certificate", "certs.d")

    bulkhead.environment["SSL_CERT_FILE"] = str(certificate)
    bulkhead("pull", name).checked()
    del bulkhead.environment["SSL_CERT_FILE"]

    folder.mkdir(parents=True)
    shutil.copy(certificate, folder / "ca.crt")
    front.tls.load_verify_locations(certify(folder, "client", "extendedKeyUsage=clientAuth")[0])
    front.tls.verify_mode = ssl.CERT_REQUIRED
    bulkhead("pull", name).checked()

    front.meddle = lambda request, _: Reply(307, {"Location": f"http://{front.host}{request.path}"})
    assert_refused(bulkhead, name, "refusing plain HTTP")
    shutil.copy(key, folder / "client.key")
    assert_refused(bulkhead, name, "client.key")


def test_a_terminal_is_shown_a_bar(bulkhead, front):
    bulkhead.environment["TERM"] = "xterm"
    with bulkhead.terminal("pull", app(front)) as terminal:
        terminal.expect("Downloading 3 layers")
        terminal.expect("Downloaded newer image")
