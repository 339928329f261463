"""Debian's servers and clients, across the network."""

import hashlib
import os
import re
import zipfile

import pytest

from support import commands, servers
from support.network import HOST

NGINX = "head -c 3000000 /dev/urandom > /var/www/html/large; nginx; echo ready; exec sleep 1000"
REDIS = "exec redis-server --protected-mode no"
CURL = ["curl", "-qfsS", "--noproxy", "*"]


def start_nginx(net, *flags):
    net.detach(f"set -e; {NGINX}", "--name", "web", *flags, image="servers")
    net.await_log("web", "ready")


def start_redis(net, *flags):
    net.detach(REDIS, "--name", "cache", *flags, image="servers")
    net.await_log("cache", "Ready to accept connections")


def digest(data):
    return hashlib.sha256(data).hexdigest()


def test_nginx_serves_curl_and_wrk_on_the_host(net, host):
    start_nginx(net, "-p", "8080:80")
    assert "Welcome to nginx!" in host.run(*CURL, "http://127.0.0.1:8080/").checked()
    large = os.fsencode(host.run(*CURL, "http://127.0.0.1:8080/large").checked())
    assert digest(large) in net("exec", "web", "sha256sum", "/var/www/html/large").checked()

    for header in ["Connection: keep-alive", "Connection: close"]:
        load = ["wrk", "-t1", "-c32", "-d1", "--timeout", "60", "-H", header]
        report = host.run(*load, "http://127.0.0.1:8080/").checked()
        assert int(re.search(r"(\d+) requests in", report)[1]) > 0
        assert "errors" not in report
        assert "Non-2xx" not in report
    assert net("exec", "web", "cat", "/var/log/nginx/error.log").checked().count("[alert]") == 0


def test_redis_serves_redis_benchmark_on_the_host(net, host):
    start_redis(net, "-p", "6379:6379")
    host.run("redis-benchmark", "-q", "-n", "2000", "-t", "set,get,incr,lpush").checked()
    host.run("redis-benchmark", "-q", "-n", "2000", "-t", "incr", "-P", "10").checked()
    assert host.run("redis-cli", "get", "counter:__rand_int__").checked() == "4000\n"
    net("stop", "cache").checked()
    assert net.ending("cache") == ("exited", 0, "exit")


def test_nginx_and_redis_serve_each_others_compartments_by_name(net):
    net("network", "create", "shop").checked()
    start_nginx(net, "--network", "shop")
    start_redis(net, "--network", "shop")
    store = "curl -fsS http://web/large | redis-cli -x set page"
    assert net("exec", "cache", "sh", "-c", store).checked() == "OK\n"
    compare = "redis-cli -h cache get page | head -c -1 | cmp - /var/www/html/large"
    net("exec", "web", "sh", "-c", compare).checked()
    assert ", 0% packet loss" in net("exec", "web", "ping", "-c1", "cache").checked()


@pytest.fixture
def site(tmp_path):
    (tmp_path / "site").mkdir()
    return tmp_path / "site"


@pytest.fixture
def client(net, host, site):
    """Runs a script that may reach, and trusts, the host's server of `site` at $SITE."""
    secure, certificate = servers.with_tls(host.bind("127.0.0.1", 8443), HOST, site.parent)
    flags = ["-i", "--allow", "localhost:8443", "-e", f"SITE=https://{HOST}:8443"]

    def run(script):
        script = f"cat >> /etc/ssl/certs/ca-certificates.crt; {script}"
        return net.run(*flags, "servers", "sh", "-ec", script, stdin=certificate).checked()

    with servers.serving(secure, servers.files(site)):
        yield run


def test_curl_downloads_over_tls(client, site):
    (site / "file").write_bytes(data := os.urandom(3_000_000))
    assert digest(data) in client("curl -fsS $SITE/file | sha256sum")


def test_git_clones_over_tls(client, site):
    git = ["git", "-C", site, "-c", "user.name=Ada", "-c", "user.email=ada@example.com"]
    (site / "file").write_bytes(data := os.urandom(1_000_000))
    for step in ["init", "add file", "commit --no-gpg-sign --message first"]:
        commands.run([*git, *step.split()], env={"PATH": os.environ["PATH"]}).checked()
    assert digest(data) in client("git clone --quiet $SITE/.git copy; sha256sum copy/file")


def test_pip_installs_from_an_index(client, site):
    (site / "simple/greeting").mkdir(parents=True)
    with zipfile.ZipFile(site / "simple/greeting/greeting-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("greeting.py", "print('hello')")
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }.items():
            wheel.writestr(f"greeting-1.0.dist-info/{name}", text)
    install = "pip install --quiet --break-system-packages --index-url $SITE/simple greeting"
    assert client(f"{install}; python3 -m greeting") == "hello\n"
